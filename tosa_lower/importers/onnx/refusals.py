"""Why an operator has no import."""

_REASONS = {
    "the size of its result depends on the data, and TOSA's shapes are static": """
        NonZero Unique ImageDecoder
    """,
    "its result is random, and TOSA has no random numbers": """
        Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike
    """,
    "it works on strings, which TOSA lacks": """
        RegexFullMatch StringConcat StringNormalizer StringSplit
    """,
}
REASONS = {name: reason for reason, names in _REASONS.items() for name in names.split()}


def why_not(operator: str, *, is_standard: bool) -> str:
    if operator.startswith("ai.onnx."):
        return "ONNX's operators for training and for classical machine learning are not mapped"
    if operator.startswith("com.microsoft."):
        return (
            "it is ONNX Runtime's own; convert the model as it was before ONNX Runtime optimized"
            " it, or map it with a plug-in (see --plugin)"
        )
    if not is_standard:
        return "it is a custom operator, which only a plug-in can map (see --plugin)"
    return REASONS.get(operator, "this operator has no mapping to TOSA")
