"""A scikit-learn classifier inside an ONNX graph, converted by skl2onnx."""

from typing import Any

import numpy as np

from smoteopt_ray.errors import InputError
from smoteopt_ray.models.onnx_graph import OPSETS, Tensor

FOREST_ROUNDING_ERROR = 1e-5  # of a float32 sum of the trees' votes


def create_export_error(classifier: Any, reason: str) -> InputError:
    """Return the error for a `classifier` that has no ONNX form, for this `reason`."""
    return InputError(
        f"This {type(classifier).__name__} cannot be exported: {reason}. Serve it with "
        "smoteopt_ray.load, or search with a built-in preset."
    )


def convert_classifier(classifier: Any, X: Tensor, has_probabilities: bool) -> Tensor:
    """Return the probabilities of `classifier` on `X` if it `has_probabilities`, or its margins."""
    from onnx import compose, numpy_helper
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    last = classifier.steps[-1][1] if hasattr(classifier, "steps") else classifier
    options = {id(last): {"zipmap": False} | ({} if has_probabilities else {"raw_scores": True})}
    # Scores are log-odds, which magnify the rounding of a probability near 0 or 1.
    dtype = np.float64 if isinstance(last, MLPClassifier | LogisticRegression) else np.float32
    try:
        from skl2onnx import to_onnx

        example = np.zeros((1, classifier.n_features_in_), dtype)
        opsets = OPSETS | {"ai.onnx.ml": 3}  # its trees are operators that version 5 replaced
        proto = to_onnx(classifier, example, options=options, target_opset=opsets)
    except Exception as error:  # converters raise many types
        raise create_export_error(classifier, f"skl2onnx failed ({str(error)[:200]})") from None
    graph, source = X.graph, X.cast(dtype)
    converted = compose.add_prefix_graph(proto.graph, f"{source.name}/")
    source.apply("Identity", output=converted.input[0].name)
    for item in converted.initializer:
        graph.add_node("Constant", output=item.name, value=numpy_helper.to_array(item))
    graph.nodes += converted.node
    graph.opsets |= opsets
    outputs = Tensor(graph, converted.output[1].name).cast(float)
    if isinstance(last, RandomForestClassifier | ExtraTreesClassifier):
        rounded = outputs.apply("Round")
        is_unanimous = (outputs - rounded).apply("Abs").apply("Less", FOREST_ROUNDING_ERROR)
        return is_unanimous.select(rounded, outputs)
    return outputs
