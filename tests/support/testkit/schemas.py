"""The schemas of the pinned LiteRT and tosa-tools, in the notation of `flatbuffer.Schema`."""

import inspect
import re
from importlib.util import find_spec
from pathlib import Path

from ai_edge_litert import schema_py_generated as litert_schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from testkit.tflite_builder import Model

# LiteRT ships only the Python that flatc made, which does not say what enumeration a scalar is of.
_ENUM_FIELDS = {
    "ActivationFunctionType": "fused_activation_function",
    "BuiltinOperator": "builtin_code",
    "CombinerType": "combiner",
    "CustomOptionsFormat": "custom_options_format composite_attributes_format",
    "DimensionType": "format",
    "FullyConnectedOptionsWeightsFormat": "weights_format",
    "LSHProjectionType": "LSHProjectionOptions.type",
    "LSTMKernelType": "kernel_type",
    "MirrorPadMode": "mode",
    "Padding": "padding",
    "ReduceWindowFunction": "reduce_function",
    "RngAlgorithm": "algorithm",
    "StablehloComparisonDirection": "comparison_direction",
    "StablehloComparisonType": "compare_type",
    "TensorType": "type quantized_bias_type in_data_type out_data_type output_type out_type"
    " idx_out_type key_dtype value_dtype",
}
_ENUM_OF = {field: enum for enum, fields in _ENUM_FIELDS.items() for field in fields.split()}
_MOST_VERSIONS = 32
TOSA_FBS = Path(find_spec("tosa_tools").submodule_search_locations[0], "bin", "tosa.fbs")


def snake(name):
    return re.sub("(?<=.)([A-Z])", r"_\1", name).lower()


def _enum(members):
    """`members` maps names to codes. A code is written only where it is not the next one."""
    words, expected = [], 0
    for name, code in members.items():
        words.append(name if code == expected else f"{name}={code}")
        expected = code + 1
    return " ".join(words)


def tflite():
    """The tables and the enumerations, read out of the accessors' source."""
    source = inspect.getsource(litert_schema)
    classes = dict(re.findall(r"^class (\w+)\(object\):\n((?:    .*\n|\n)*)", source, re.M))
    tables = {
        name: _tflite_table(name, body, classes[f"{name}T"], source)
        for name, body in classes.items()
        if f"{name}T" in classes
    }
    enums = {
        name: _enum({k: int(v) for k, v in re.findall(r"(\w+) = (\d+)", body)})
        for name, body in classes.items()
        if "def " not in body
    }
    return tables, enums


def _tflite_table(table, accessors, objects, source):
    count = int(re.search(rf"def {table}Start\(builder\):\s+builder.StartObject\((\d+)", source)[1])
    unions = re.findall(r"self.(\w+) = (\w+)Creator\(", objects)
    unions = {snake(field): union for field, union in unions}
    fields = {}
    pattern = r"def (\w+)\(self(, j)?\):\n.*_tab.Offset\((\d+)\)\)\n((?:        .*\n)+)"
    for accessor, is_vector, slot, body in re.findall(pattern, accessors):
        name, number = snake(accessor), (int(slot) - 4) // 2
        if number in fields:  # a vector's further accessors
            continue
        scalar = re.search(r"_tab.Get\(flatbuffers.number_types.(\w+)Flags", body)
        if scalar:
            kind = scalar[1].lower()
        elif "_tab.String(" in body:
            kind = "string"
        else:
            kind = unions.get(name) or re.search(r"obj = (\w+)\(\)", body)[1]
        fields[number] = f"{name}:[{kind}]" if is_vector else f"{name}:{kind}"
        if scalar and not is_vector:
            enum = _ENUM_OF.get(f"{table}.{name}") or _ENUM_OF.get(name)
            if enum := enum or unions.get(name.removesuffix("_type")):
                fields[number] += f":{enum}"
            if default := _number(body.split()[-1]):
                fields[number] += f"={default}"
    return " ".join(fields.get(number, f"unused{number}:deprecated") for number in range(count))


def _number(text):
    value = float({"true": 1, "false": 0}.get(text.lower(), text))
    assert value.is_integer(), "the notation has no fractional defaults"
    return int(value)


def litert_versions():
    """The newest version of each operator that LiteRT will load, where that is not 1."""

    def loads(operator, version):
        model = Model()
        model.opcode(operator, version)
        resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        try:
            Interpreter(model_content=model.to_bytes(), experimental_op_resolver_type=resolver)
        except ValueError as refusal:
            assert "Didn't find op" in str(refusal)
            return False
        return True

    newest = {}
    for operator in vars(litert_schema.BuiltinOperator):
        if operator.isupper() and operator != "CUSTOM":
            for version in range(2, _MOST_VERSIONS):
                if not loads(operator, version):
                    break
                newest[operator] = version
    return newest


def tosa():
    """The tables and the enumerations of tosa.fbs."""
    text = re.sub(r"//.*|\([^)]*\)", "", TOSA_FBS.read_text())
    blocks = re.findall(r"(enum|union|table)\s+(\w+)\s*:?\s*(\w*)\s*\{([^}]*)\}", text)
    enums, widths = {}, {}
    for keyword, name, width, body in blocks:
        if keyword != "table":
            members = re.sub(r"\s", "", body).replace("=0,", ",").strip(",").split(",")
            enums[name] = " ".join(["NONE", *members] if keyword == "union" else members)
            widths[name] = width
    tables = {
        name: " ".join(_tosa_fields(body, widths))
        for keyword, name, _, body in blocks
        if keyword == "table"
    }
    return tables, enums


def _tosa_fields(body, widths):
    body = re.sub(r"\s", "", body).replace("ubyte", "uint8").replace("ulong", "uint64")
    for name, kind, default in re.findall(r"_?(\w+):([^=;]+)=?([^;]*);", body):
        if widths.get(kind) == "":  # a union is two fields: which member, and the member
            yield f"{name}_type:uint8:{kind}"
        elif kind in widths:
            kind = f"{widths[kind]}:{kind}"
        number = _number(default or "0")
        yield f"{name}:{kind}={number}" if number else f"{name}:{kind}"
