"""Each measure against brute force on a tiny network."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from torch import nn
from torch.func import functional_call

from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.contract.runs import Run
from sweeplaw_trainers.measures import MEASURES, Undefined
from sweeplaw_trainers.measures.subject import Subject
from sweeplaw_trainers.tasks.base import Examples
from sweeplaw_trainers.tasks.classification import Classification
from tests.support.training import make_runs, train

NORMS = ["l2", "l1_inf", "l1_path", "l2_path", "spectral"]


def subject_of(module, inputs, targets=None, **config):
    """By default the labels are the model's own, so that its margin is above 0."""
    module, inputs = module.double().eval(), inputs.double()
    targets = module(inputs).argmax(1) if targets is None else targets
    objective = Classification(
        {"loss": "cross_entropy"}, DataShape(inputs.shape[1:], module(inputs).shape[1])
    )
    initial = [torch.zeros_like(each) for each in module.parameters()]
    return Subject(module, initial, objective, config, 0, Examples(inputs, targets), lambda: None, None)


def value(subject, name):
    return next(iter(subject.compute(name).values()))


@pytest.fixture
def tiny():
    torch.manual_seed(0)
    layers = nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2)
    return subject_of(nn.Sequential(*layers), torch.randn(41, 2))


def loss_of(subject, rows=slice(None)):
    """The mean loss as a function of one vector of weights, and that vector."""
    named = dict(subject.module.named_parameters())

    def loss(flat):
        parts = flat.split([each.numel() for each in named.values()])
        weights = {name: part.view_as(named[name]) for name, part in zip(named, parts, strict=True)}
        outputs = functional_call(subject.module, weights, subject.train.inputs[rows])
        return nn.functional.cross_entropy(outputs, subject.train.targets[rows])

    return loss, nn.utils.parameters_to_vector(named.values()).detach()


def test_the_norms_equal_their_formulas_over_every_path(tiny):
    matrices = [layer.weight.detach().numpy() for layer in tiny.module[::2]]
    margin = np.sort(np.ptp(tiny.module(tiny.train.inputs).detach().numpy(), axis=1))[2]
    paths = np.array(
        [
            [w[b, a] for w, (a, b) in zip(matrices, itertools.pairwise(path), strict=True)]
            for path in np.ndindex(2, 3, 4, 2)
        ]
    )
    expected = {
        "l2": math.prod(4 * (w**2).sum() for w in matrices),
        "l1_inf": math.prod(np.linalg.norm(w, np.inf) ** 2 for w in matrices),
        "l1_path": (2 * abs(paths)).prod(axis=1).sum() ** 2,
        "l2_path": (4 * np.array([3, 4, 2]) * paths**2).prod(axis=1).sum(),
        "spectral": math.prod(len(w) * np.linalg.norm(w, 2) ** 2 for w in matrices),
    }
    assert value(tiny, "margin") == pytest.approx(margin)
    assert {name: value(tiny, name) for name in NORMS} == pytest.approx(
        {k: math.log(v / margin**2) for k, v in expected.items()}
    )
    assert value(tiny, "vc") == pytest.approx(math.log(3 * 35))


def test_the_norms_ignore_a_rescaling_of_layers_and_the_paths_one_of_units(tiny):
    before = {name: value(tiny, name) for name in NORMS}
    for scale, names in (
        (torch.full((3,), 7.0), NORMS),
        (torch.tensor([0.1, 2, 30]), ["l1_path", "l2_path"]),
    ):
        tiny.module[0].weight.data *= scale[:, None]
        tiny.module[0].bias.data *= scale
        tiny.module[2].weight.data /= scale
        assert {name: value(tiny, name) for name in names} == pytest.approx(
            {name: before[name] for name in names}
        )


def test_batch_norm_is_folded_in():
    torch.manual_seed(0)
    convolution, norm, head, images = (
        nn.Conv2d(1, 2, 2),
        nn.BatchNorm2d(2),
        nn.Linear(8, 3),
        torch.randn(9, 1, 3, 3),
    )
    norm.running_var.uniform_(0.1, 4), norm.weight.data.normal_(), norm.running_mean.normal_()
    fused = nn.utils.fuse_conv_bn_eval(convolution.eval(), norm.eval())
    apart, folded = (
        subject_of(nn.Sequential(*start, nn.ReLU(), nn.Flatten(), head), images)
        for start in ([convolution, norm], [fused])
    )
    assert [value(apart, name) for name in NORMS] == pytest.approx(
        [value(folded, name) for name in NORMS], abs=1e-4
    )


def test_the_norms_of_a_deep_network_do_not_overflow():
    layers = [layer for _ in range(600) for layer in (nn.Linear(8, 8), nn.Tanh())]
    assert all(
        math.isfinite(value(subject_of(nn.Sequential(*layers), torch.randn(5, 8)), name)) for name in NORMS
    )


class Skipping(nn.Sequential):
    def forward(self, inputs):
        return self[1](self[0](inputs).relu() + inputs)


@pytest.mark.parametrize(
    ("module", "name", "reason"),
    [
        (Skipping(nn.Linear(2, 2), nn.Linear(2, 2)), "l2", "skip connection"),
        (nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2)), "spectral", "LayerNorm"),
        (nn.Sequential(nn.Linear(2, 2), nn.Sigmoid(), nn.Linear(2, 2)), "l1_path", "activations"),
        (nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), "evidence", "logistic regression"),
    ],
)
def test_a_measure_says_why_it_is_undefined(module, name, reason):
    with pytest.raises(Undefined, match=reason):
        subject_of(module, torch.randn(4, 2)).compute(name)


def test_curvature_noise_and_jacobian_equal_the_full_matrices(tiny):
    loss, weights = loss_of(tiny)
    top = torch.linalg.eigvalsh(torch.autograd.functional.hessian(loss, weights))[-1]
    assert value(tiny, "hessian") == pytest.approx(top.item(), rel=1e-4)
    gradients = torch.stack(
        [torch.func.grad(loss_of(tiny, slice(at, at + 1))[0])(weights) for at in range(41)]
    )
    assert value(tiny, "noise_scale") == pytest.approx(
        (gradients.T.cov(correction=0).trace() / gradients.mean(0).square().sum()).item()
    )
    smooth = subject_of(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)), torch.randn(4, 3))
    values = torch.linalg.svdvals(torch.vmap(torch.func.jacrev(smooth.module))(smooth.train.inputs)).detach()
    expected = [
        values[:, 1].log().mean(),
        values.square().mean(1).log().mean() / 2,
        values[:, 0].log().mean(),
    ]
    assert list(smooth.compute("jacobian").values()) == pytest.approx(torch.tensor(expected).tolist())


def test_sharpness_is_the_worst_corner_of_its_box():
    torch.manual_seed(0)
    subject = subject_of(nn.Sequential(nn.Linear(1, 2), nn.Tanh(), nn.Linear(2, 2)), torch.randn(20, 1))
    loss, weights = loss_of(subject)
    corners = torch.tensor(list(itertools.product((-5e-4, 5e-4), repeat=10))) * (weights.abs() + 1)
    assert value(subject, "sharpness") == pytest.approx(
        (torch.vmap(loss)(weights + corners).max() - loss(weights)).item(), rel=1e-4
    )


def test_pac_bayes_equals_the_closed_form_for_a_linear_model():
    """With many orthogonal inputs, each example's lead gets noise of its own."""
    layer = nn.Linear(500, 2, bias=False)
    layer.weight.data = torch.stack([torch.ones(500), torch.zeros(500)])
    rise, sigma, kl, bound = subject_of(layer, torch.eye(500)).compute("pac_bayes").values()
    assert rise == pytest.approx(math.erfc(1 / (2 * sigma)) / 2, abs=0.015)
    assert 0.07 < rise <= 0.1
    assert kl == pytest.approx(500 / (2 * sigma**2))
    assert bound == pytest.approx(rise + 4 * math.sqrt((kl + math.log(2 * 500 * 128 / 0.05)) / 500))


@pytest.mark.parametrize("slope", [2, 0])
def test_the_evidence_equals_numerical_integration(slope):
    torch.manual_seed(0)
    inputs = torch.randn(200, 1)
    targets = (torch.rand(200) < (slope * inputs[:, 0]).sigmoid()).long()
    evidence = value(subject_of(nn.Linear(1, 2), inputs, targets, weight_decay=0.005), "evidence")
    # Only the difference of the two classes' weights matters, and its prior has twice the variance, here 2.
    grid = np.stack(np.meshgrid(*[np.linspace(-5, 5, 201)] * 2), -1).reshape(-1, 2)
    leads = (grid[:, :1] * inputs.numpy().T + grid[:, 1:]) * (2 * targets.numpy() - 1)
    joint = -np.logaddexp(0, -leads).sum(axis=1) - (grid**2).sum(axis=1) / 4 - math.log(4 * math.pi)
    assert evidence == pytest.approx(-logsumexp(joint) - 2 * math.log(0.05) - 200 * math.log(2), abs=0.03)
    assert (evidence < 0) == (slope > 0)


def test_measures_come_with_the_last_point_and_leave_the_training_alone():
    short, long = runs = make_runs(
        {"steps": 300}, {"steps": 600}, seed=0, train_size=40, momentum=0.9, center=True
    )
    names = ",".join(MEASURES.keys() - {"evidence"})
    plain, measured = train(runs), train([Run(run.id, run.config | {"measures": names}, 0) for run in runs])
    *earlier, last = measured.points(long)
    assert all("margin" not in point.metrics for point in earlier)
    assert all(map(math.isfinite, last.metrics.values()))
    assert last.metrics["val_loss"] == pytest.approx(plain.points(long)[-1].metrics["val_loss"], rel=0.02)
    (random,) = make_runs({"steps": 300}, train_size=40, momentum=0.9, center=True, label_noise=1)
    fitted = train([random]).points(random)[-1].metrics["train_accuracy"]
    assert measured.points(short)[-1].metrics["rademacher"] == pytest.approx((fitted - 0.1) / 0.9, abs=0.06)
