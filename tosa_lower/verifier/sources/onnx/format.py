"""What is known of the ONNX format without its packages, which only an .onnx may load."""

from importlib import import_module
from types import MappingProxyType
from typing import cast

from tosa_lower.errors import import_extra
from tosa_lower.importers.formats import format_of
from tosa_lower.verifier.sources.base import ModelFile, OracleInfo, Source

AS_WRITTEN, INTEGER_KERNELS = "onnxruntime", "onnxruntime-integer"


class OnnxFormat(Source):
    suffix = ".onnx"
    oracles = MappingProxyType(
        {
            AS_WRITTEN: OracleInfo("ONNX Runtime", "onnx", stands_in=False),
            INTEGER_KERNELS: OracleInfo(
                "ONNX Runtime (integer kernels)", "onnxruntime", stands_in=False
            ),
        }
    )
    main_oracle = AS_WRITTEN
    matches = MappingProxyType({"onnx": AS_WRITTEN, "onnxruntime": INTEGER_KERNELS})
    match_for_ties = "onnxruntime"
    why_unprovable = "of ONNX's layers, only copies and elementwise ones are"

    @classmethod
    def recognizes(cls, file: ModelFile) -> bool:
        return format_of(file.data, file.name).suffix == cls.suffix

    @classmethod
    def open(cls, file: ModelFile) -> Source:
        for module in ("onnx", "onnx_ir"):
            import_extra(module, "onnx")
        return cast(Source, import_module(f"{__package__}.source").OnnxSource(file))
