"""Network training beside a plain PyTorch loop: 20 epochs, batches of 32, seconds per fold.

`python benchmarks/beside_pytorch.py Dense GRU` runs only the rows that start so. PyTorch holds its tensors in
memory, uses fused Adam, and gets the better of two folds at once and two threads for one. EEGNet and
ShallowConvNet are braindecode's.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import HEADER, Comparison, analysis_of, apart, timed, whole_command
from networks import EPOCHS, NETWORKS, SETTINGS, simulated

BASELINE_FOLDS = 4


def settings_for(name):
    return SETTINGS | {"folds": 30 if name.startswith("Dense") else 10}


def ours(name):
    """The first run of a process, so compiling is in the time; importing Keras is not."""
    analysis = analysis_of(*simulated(name), {"layers": NETWORKS[name]}, settings_for(name))
    splits = [(split.train, split.test) for split in analysis.plan().loops[0].splits[0]]
    seconds, fits = timed(lambda: analysis.run().acc_summary)
    return seconds / len(splits), fits["accuracy"][:BASELINE_FOLDS].mean(), splits[:BASELINE_FOLDS]


def in_pytorch(name, shape):
    """With Keras's initial distributions."""
    import torch
    from torch import nn

    if name.startswith(("EEGNet", "Shallow")):
        from braindecode.models import EEGNet, ShallowFBCSPNet

        if name.startswith("EEGNet"):
            return EEGNet(n_chans=32, n_outputs=3, n_times=128, drop_prob=0.5)
        sizes = {"filter_time_length": 13, "pool_time_length": 38, "pool_time_stride": 8}
        return ShallowFBCSPNet(n_chans=32, n_outputs=3, n_times=128, **sizes)

    class Gru(nn.GRU):
        def forward(self, inputs):
            return super().forward(inputs.mT)[0]

    modules, probe = [], torch.zeros(1, *shape)
    for layer in NETWORKS[name]:
        kind, window = layer["layer_type"], layer.get("kernel_size", layer.get("pool_size"))
        made = {
            "Reshape": lambda: [nn.Unflatten(1, (1, shape[0]))],
            "Permute": list,
            "Flatten": lambda: [nn.Flatten()],
            "Dropout": lambda own=layer: [nn.Dropout(own["rate"])],
            "Dense": lambda own=layer, given=probe: [nn.Linear(given.shape[1], own["units"])],
            "GRU": lambda own=layer, given=probe: [Gru(given.shape[1], own["units"], batch_first=True)],
        }
        if kind.startswith("Conv"):
            new = [
                getattr(nn, kind.replace("D", "d"))(probe.shape[1], layer["filters"], window, layer.get("strides", 1))
            ]
        elif "Pooling" in kind:
            new = [getattr(nn, f"{'Max' if 'Max' in kind else 'Avg'}Pool{kind[-2]}d")(window)]
        else:
            new = made[kind]()
        new += [nn.ReLU()] if layer.get("activation") == "relu" else []
        modules, probe = modules + new, nn.Sequential(*new)(probe)
    model = nn.Sequential(*modules)
    for key, values in model.named_parameters():
        (nn.init.zeros_ if values.ndim == 1 else nn.init.orthogonal_ if "_hh_" in key else nn.init.xavier_uniform_)(
            values
        )
    return model


def fold(name, train, test, threads):
    """Its seconds, after a warm start, and its accuracy."""
    import torch

    torch.set_num_threads(threads)
    samples, attributes = simulated(name)
    labels = torch.tensor(np.unique(attributes["category"], return_inverse=True)[1])
    samples = torch.tensor((samples - samples.mean()) / samples.std(), dtype=torch.float32)

    def fit(epochs):
        model = in_pytorch(name, samples.shape[1:])
        optimizer, inputs, targets = torch.optim.Adam(model.parameters(), fused=True), samples[train], labels[train]
        for _ in range(epochs):
            for rows in torch.randperm(len(train)).split(32):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(inputs[rows]), targets[rows]).backward()
                optimizer.step()
        with torch.inference_mode():
            return (model.eval()(samples[test]).argmax(1) == labels[test]).float().mean().item()

    fit(1)
    return timed(lambda: fit(EPOCHS))


def folds(name, splits, threads):
    return [fold(name, *split, threads) for split in splits]


def theirs(name, splits):
    with ThreadPoolExecutor(2) as pool:
        side_by_side = np.concatenate(
            list(pool.map(lambda own: apart(folds, name, own, 1), (splits[::2], splits[1::2])))
        )
    alone = apart(fold, name, *splits[0], 2)[0]
    return min(side_by_side[:, 0].mean() / 2, alone), side_by_side[:, 1].mean()


if __name__ == "__main__":
    print(HEADER)
    for name in (name for name in NETWORKS if name.startswith(tuple(sys.argv[1:]) or "")):
        seconds, accuracy, splits = apart(ours, name)
        their_seconds, their_accuracy = theirs(name, splits)
        command = whole_command(*simulated(name), {"layers": NETWORKS[name]}, settings_for(name))
        baseline = "braindecode" if name.startswith(("EEGNet", "Shallow")) else "PyTorch"
        print(
            Comparison(
                name, baseline, seconds, their_seconds, f"accuracy {accuracy:.2f} and {their_accuracy:.2f}", command
            ).row(),
            flush=True,
        )
