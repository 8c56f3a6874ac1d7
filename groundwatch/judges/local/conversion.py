"""Turns models into ONNX with 8-bit weights: `python -m groundwatch.judges.local.conversion KIND NAME FOLDER ...`.

It runs as a process of its own, so that PyTorch and its memory never enter the one that scores.
"""

import gc
import io
import sys
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper

from groundwatch.errors import SettingsError
from groundwatch.judges.local.pytorch import Network, load_network
from groundwatch.judges.local.shelf import CARD, GRAPH, TOKENIZER

WEIGHTS = "weights.bin"
BLOCK = 128
PAGE = 4096


class _Weights:
    """Writes tensors to one file as they come. The runtime maps it, so words that are never seen cost no memory."""

    def __init__(self, graph: Any, file: BinaryIO) -> None:
        self._graph, self._file = graph, file

    def add(self, name: str, array: Any) -> str:
        tensor = TensorProto(name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype))
        tensor.data_location = TensorProto.EXTERNAL
        offset = self._file.seek(-self._file.tell() % PAGE, io.SEEK_CUR)
        self._file.write(np.ascontiguousarray(array).data)
        for key, value in {"location": WEIGHTS, "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self._graph.initializer.append(tensor)
        return name


def _trace(network: Network) -> Any:
    """The graph alone, with the weights as named inputs: with them inside, the exporter takes 3 GB."""
    ids = torch.zeros((1, 12), dtype=torch.long)
    file = io.BytesIO()
    with torch.no_grad():
        torch.onnx.export(
            network,
            (ids, ids.clone()),
            file,
            input_names=["ids", "types"],
            dynamic_axes={"ids": {1: "tokens"}, "types": {1: "tokens"}},
            export_params=False,
            do_constant_folding=False,
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _linear_in_8_bits(node: Any, matrix: Any, weights: _Weights) -> Any:
    rows, columns = matrix.shape
    if columns > rows and columns % BLOCK == 0:
        # A feed-forward output. Its input has outliers, and with one scale for it all, a fifth of DeBERTa's verdicts
        # flip. This slower operator has a scale for each block.
        blocks = matrix.reshape(rows, -1, BLOCK)
        scales = np.maximum(np.abs(blocks).max(axis=2), 1e-12) / 127
        levels = (np.rint(blocks / scales[..., None]) + 128).astype(np.uint8)
        operator, layout = "MatMulNBits", {"N": rows, "K": columns, "bits": 8, "block_size": BLOCK, "accuracy_level": 4}
    else:
        # Seven bits, since AVX2 without VNNI overflows on eight.
        scales = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / 63
        levels = np.rint(matrix.T / scales).astype(np.int8)
        operator, layout = "DynamicQuantizeMatMul", {}
    stored = [weights.add(f"{node.output[0]}.levels", levels), weights.add(f"{node.output[0]}.scales", scales)]
    return helper.make_node(operator, [node.input[0], *stored], node.output, domain="com.microsoft", **layout)


def _quantized(graph: Any, tensors: dict[str, Any], weights: _Weights) -> list[Any]:
    """The graph's nodes, with linear layers in 8 bits. What no input reaches is left for the runtime to fold."""
    transposed = {n.output[0]: n.input[0] for n in graph.node if n.op_type == "Transpose" and n.input[0] in tensors}
    varying = {"ids", "types"}
    nodes = []
    for node in graph.node:
        if varying.intersection(node.input):
            varying.update(node.output)
        if node.op_type == "MatMul" and node.input[0] in varying and node.input[1] in transposed:
            nodes.append(_linear_in_8_bits(node, tensors[transposed[node.input[1]]].numpy(), weights))
        elif node.op_type == "Gather" and node.input[0] in tensors:  # A vocabulary may be stored in 16 bits.
            stored = f"{node.output[0]}.stored"
            nodes.append(helper.make_node("Gather", node.input, [stored]))
            nodes.append(helper.make_node("Cast", [stored], node.output, to=TensorProto.FLOAT))
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    return [node for node in nodes if node.output[0] not in transposed or node.output[0] in used]


def convert(kind: str, name: str, folder: Path) -> None:
    network, tokenizer, card = load_network(kind, name, "cpu")
    # The vocabulary is most of the model, and tracing reads one row of it.
    words = network.encoder.get_input_embeddings()
    vocabulary = words.weight.data
    words.weight.data, words.padding_idx = vocabulary[:1].clone(), None
    network.float()
    model = _trace(network)
    words.weight.data = vocabulary

    graph, tensors = model.graph, network.state_dict() | dict(network.named_buffers())
    with (folder / WEIGHTS).open("wb") as file:
        weights = _Weights(graph, file)
        nodes = _quantized(graph, tensors, weights)
        for used in sorted({name for node in nodes for name in node.input} & tensors.keys()):
            tensor = tensors[used]
            weights.add(used, (tensor.half() if tensor.dtype == torch.bfloat16 else tensor).numpy())
    inputs = [value for value in graph.input if value.name not in tensors]
    del graph.node[:], graph.input[:]
    graph.node.extend(nodes)
    graph.input.extend(inputs)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    (folder / GRAPH).write_bytes(model.SerializeToString())
    tokenizer.save(str(folder / TOKENIZER))
    (folder / CARD).write_text(card.model_dump_json())


def main(arguments: list[str]) -> None:
    """Standard output holds the cause of a failure, and nothing else."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for kind, name, folder in zip(arguments[::3], arguments[1::3], arguments[2::3], strict=True):
        print(f"Preparing the model {name}. This happens once.", file=sys.stderr)
        try:
            convert(kind, name, Path(folder))
        except SettingsError as error:
            print(error)
            sys.exit(2)
        gc.collect()


if __name__ == "__main__":
    main(sys.argv[1:])
