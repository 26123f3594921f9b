"""The losses with which classifiers are trained and scored."""

from tosa_lower.importers.onnx.functions import by_definition
from tosa_lower.importers.onnx.node import reads

reads("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")(by_definition)
