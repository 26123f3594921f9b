"""Connects Arm's ML SDK for Vulkan to `tosa-lower conform`.

    pip install ai-ml-sdk-model-converter ai-ml-sdk-scenario-runner ai-ml-emulation-layer-for-vulkan
    tosa-lower conform suite --command 'python examples/mlsdk_backend.py {desc}'

Run it with the Python that has those packages. It uses the system's Vulkan driver. To run on the
CPU, add `--vulkan PREFIX`, a conda environment with mesa-lavapipe and libvulkan-loader.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

CANNOT_RUN = 127  # tells `conform` that the adapter is at fault, not the graph
INTEGER_BITS = {"int4": 8, "int8": 8, "int16": 16, "int32": 32, "int48": 64}
OTHER_FORMATS = {
    "bool": "R8_BOOL_ARM",
    "fp16": "R16_SFLOAT",
    "fp32": "R32_SFLOAT",
    "bf16": "R16_SFLOAT_FPENCODING_BFLOAT16_ARM",
    "fp8e4m3": "R8_SFLOAT_FPENCODING_FLOAT8E4M3_ARM",
    "fp8e5m2": "R8_SFLOAT_FPENCODING_FLOAT8E5M2_ARM",
}


def give_up(reason):
    print(reason)
    sys.exit(CANNOT_RUN)


def package_folder(name):
    spec = find_spec(name) or give_up(f"{sys.executable} has no package {name}")
    return Path(spec.submodule_search_locations[0])


def vulkan_environment(prefix):
    layer = package_folder("emulation_layer") / "deploy"
    libraries = [layer / "lib"]
    environment = os.environ | {
        "VK_LAYER_PATH": str(layer / "share/vulkan/explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_ML_Graph_Emulation:VK_LAYER_ML_Tensor_Emulation",
    }
    if prefix:
        drivers = list(prefix.glob("share/vulkan/icd.d/lvp_icd*.json"))
        environment["VK_DRIVER_FILES"] = str(drivers[0]) if drivers else give_up("no lavapipe")
        libraries.append(prefix / "lib")
    libraries += filter(None, [os.environ.get("LD_LIBRARY_PATH")])
    return environment | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}


def run(package, *arguments, environment=None):
    """Call the program itself, as its Python launcher turns a crash into an exit status."""
    program = package_folder(package) / "binaries/bin" / package.replace("_", "-")
    done = subprocess.run(
        [program, *arguments], capture_output=True, text=True, errors="replace", env=environment
    )
    if done.returncode:
        # The summary shows a backend's last line, so end with the first error.
        output = done.stdout + done.stderr
        errors = [line for line in output.splitlines() if "error" in line.lower()]
        cause = errors[0].split("error: ")[-1] if errors else "failed"
        print(output, f"{program.name}: {cause}", sep="\n", flush=True)
        if done.returncode < 0:
            os.abort()  # a crash must not pass for the refusal of an invalid graph
        sys.exit(1)


def tensor(entry, uid, **place):
    """A resource of the scenario, from an input or output of the test's manifest."""
    if "shape" not in entry:
        give_up("the manifest has no shapes; generate the suite again")
    if bits := INTEGER_BITS.get(entry["type"]):
        name = f"R{bits}_{'SINT' if entry['signed'] else 'UINT'}"
    else:
        name = OTHER_FORMATS[entry["type"]]
    return {"tensor": {"uid": uid, "dims": entry["shape"], "format": f"VK_FORMAT_{name}", **place}}


def scenario(model, tensors):
    bindings = [
        {"set": 0, "id": index, "resource_ref": resource["tensor"]["uid"]}
        for index, resource in enumerate(tensors)
    ]
    return {
        "commands": [{"dispatch_graph": {"graph_ref": "graph", "bindings": bindings}}],
        "resources": [{"graph": {"uid": "graph", "src": str(model)}}, *tensors],
    }


def main(descriptor, vulkan, scratch):
    test, folder = json.loads(descriptor.read_text()), descriptor.parent
    manifest = json.loads((folder / "manifest.json").read_text())
    model = scratch / "test.vgf"
    graph = folder / test["tosa_file"]
    run("model_converter", "-i", graph, "-o", model, "--disable-replicated-composites")

    tensors = []
    for entry, name in zip(manifest["inputs"], test["ifm_file"], strict=True):
        array = np.load(folder / name)
        if entry["type"] in INTEGER_BITS and not entry.get("signed", True):
            array = array.view(f"u{array.itemsize}")
        elif entry["type"] == "fp8e5m2":
            array = array.view("V1")
        np.save(scratch / name, array)
        tensors.append(tensor(entry, name, src=str(scratch / name), shader_access="readonly"))
    for entry, name in zip(manifest["outputs"], test["ofm_file"], strict=True):
        tensors.append(tensor(entry, name, dst=str(folder / name), shader_access="writeonly"))
    plan = scratch / "scenario.json"
    plan.write_text(json.dumps(scenario(model, tensors)))
    run("scenario_runner", "--scenario", plan, environment=vulkan_environment(vulkan))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("descriptor", type=Path)
    parser.add_argument("--vulkan", type=Path, metavar="PREFIX")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(options.descriptor.absolute(), options.vulkan, Path(temporary))
