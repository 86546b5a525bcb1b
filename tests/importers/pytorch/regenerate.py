"""Writes the fixtures in this directory. Requires torch and onnxscript, which the tests do not.

NAME.EXPORTER.BATCH.onnx is a network as PyTorch exports it, and answers.npz holds PyTorch's outputs.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn
from torch.nn import functional


class Image(nn.Module):
    shape = (3, 9, 8)

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, (3, 2), padding=(1, 0)), nn.ReLU6(), nn.BatchNorm2d(4))
        self.depthwise = nn.Conv2d(4, 4, 3, padding="same", dilation=2, groups=4, bias=False)
        self.gate = nn.Conv2d(4, 4, 1)
        self.top = nn.Sequential(nn.Dropout(), nn.Linear(8 * 3 * 2, 3), nn.Softmax(dim=1))

    def forward(self, x):
        x = self.stem(x)
        x = x + functional.leaky_relu(self.depthwise(x), 0.1)
        gated = x * torch.sigmoid(self.gate(functional.adaptive_avg_pool2d(x, 1)))
        x = functional.max_pool2d(torch.cat([x, gated], 1), 2, ceil_mode=True)
        x = functional.avg_pool2d(x, 3, (2, 3), padding=1, ceil_mode=True)
        return self.top(x.view(x.size(0), -1))


class Signal(nn.Module):
    shape = (2, 17)

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.ConstantPad1d((4, 0), 0), nn.Conv1d(2, 3, 5, 2), nn.BatchNorm1d(3), nn.Tanh())
        self.second = nn.Sequential(nn.Conv1d(3, 4, 2), nn.AvgPool1d(3, 2, 1, count_include_pad=False))
        self.top = nn.Sequential(nn.Linear(20, 5), nn.BatchNorm1d(5), nn.Hardtanh(-0.2, 0.5), nn.Linear(5, 2))

    def forward(self, x):
        x = self.second(self.first(x))
        return self.top(torch.cat([torch.flatten(x, 1), x.mean(dim=2)], dim=1))


class Steps(nn.Module):
    shape = (12,)

    def __init__(self):
        super().__init__()
        self.each = nn.Linear(3, 5)
        self.top = nn.Linear(5, 1)

    def forward(self, x):
        x = torch.relu(self.each(((x - 0.5) / 2).reshape(x.shape[0], 3, 4).permute(0, 2, 1)))
        return self.top(x[:, -1] - x.amax(dim=1)).squeeze(-1)


def export(network, path, dynamo, batch):
    dynamic_batch = {0: torch.export.Dim("rows") if dynamo else "rows"}
    axes = {} if batch else {"dynamic_shapes": (dynamic_batch,)} if dynamo else {"dynamic_axes": {"x": dynamic_batch}}
    example = torch.zeros(batch or 2, *network.shape)
    torch.onnx.export(network, (example,), path, input_names=["x"], dynamo=dynamo, verbose=False, **axes)
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # stack traces, with host paths
        part.ClearField("doc_string")
    path.write_bytes(model.SerializeToString())
    if (weights := Path(f"{path}.data")).exists() and not weights.stat().st_size:
        weights.unlink()


def main(directory):
    torch.manual_seed(0)
    expected = {}
    for network in (Image().eval(), Signal().eval(), Steps().eval()):
        name = type(network).__name__.lower()
        for key, tensor in network.state_dict().items():
            if tensor.is_floating_point():
                tensor.uniform_(0.2 if "var" in key else -0.5, 0.5)
        rows = torch.randn(5, *network.shape)
        expected |= {f"{name}_x": rows.flatten(1).numpy(), f"{name}_y": network(rows).detach().reshape(5, -1).numpy()}
        for exporter in ("dynamo", "script"):
            for batch in (0, 3 if name == "signal" else 1):
                export(network, directory / f"{name}.{exporter}.{batch or 'any'}.onnx", exporter == "dynamo", batch)
    np.savez(directory / "answers.npz", **expected)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
