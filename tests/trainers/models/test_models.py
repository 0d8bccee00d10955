import math

import pytest
import torch
from torch import nn

from sweeplaw.system.settings import Settings
from sweeplaw_trainers.contract.data import DataShape
from sweeplaw_trainers.contract.runs import Run
from sweeplaw_trainers.engine import train_pack
from sweeplaw_trainers.engine.batches import Batches, resident_splits, some_of
from sweeplaw_trainers.engine.evaluation import evaluate
from sweeplaw_trainers.engine.layouts import lay_out
from sweeplaw_trainers.engine.member import Member
from sweeplaw_trainers.engine.strategy import CHANNELS_LAST, Strategy
from sweeplaw_trainers.engine.taped_evaluation import TapedEvaluation
from sweeplaw_trainers.models.attention import Translator
from sweeplaw_trainers.models.convolutional import cnn5, resnet18
from sweeplaw_trainers.models.deep import deep_cnn
from sweeplaw_trainers.models.initialising import Initialiser
from sweeplaw_trainers.models.layers import BatchLast, CircularConvolution
from sweeplaw_trainers.theory.mean_field import critical_weight_variance
from tests.support.plain_loop import plain_loop
from tests.support.planned import planned
from tests.support.training import DEVICE, Recorder, assert_same_metrics

CIFAR = {"dataset": "cifar10", "image_size": 16, "center": True, "train_size": 1000, "width": 8}
TEXT = {"dataset": "multi30k", "vocabulary": 300, "max_tokens": 12, "train_size": 2000}
LEARNERS = [
    (CIFAR | {"model": "cnn5", "crop_padding": 1, "flip": True}, 0.27),
    (CIFAR | {"model": "resnet18"}, 0.22),
    (CIFAR | {"model": "linear", "dataset": "cifar100", "train_size": 1800, "width": None}, 0.03),
    (TEXT | {"model": "transformer", "d_model": 32, "depth": 1, "heads": 2}, 0.2),
    (
        {
            "dataset": "mnist",
            "image_size": 14,
            "train_size": 1000,
            "model": "random_features",
            "bandwidth": 0.3,
            "lr": 0.1,
        },
        0.6,
    ),
    ({"image_size": 12, "center": True, "model": "deep_cnn", "depth": 4, "width": 16}, 0.5),
    ({"image_size": 12, "model": "deep_mlp", "depth": 8, "activation": "erf"}, 0.7),
]


def prepared(parameters, tmp_path, real_data, seeds=1):
    given = {
        name: each
        for name, each in ({"optimizer": "adam", "lr": 0.003} | parameters).items()
        if each is not None
    }
    _, runs, data = planned(
        {"parameters": given | {"evaluations": 1}, "seeds": seeds}, Settings(home=tmp_path, data=real_data)
    )
    return [Run(run.id, run.config, run.seed) for run in runs], data


@pytest.mark.parametrize(("build", "count"), [(cnn5, 1_558_026), (resnet18, 11_171_146)])
def test_parameter_counts_are_the_papers(build, count):
    assert sum(each.numel() for each in build(DataShape((3, 32, 32), 10), 64).parameters()) == count


@pytest.mark.parametrize(("parameters", "accuracy"), LEARNERS, ids=[each["model"] for each, _ in LEARNERS])
def test_every_model_learns_on_real_data(parameters, accuracy, tmp_path, real_data):
    [run], data = prepared(parameters | {"steps": 200}, tmp_path, real_data)
    train_pack([run], data, DEVICE, channel := Recorder())
    assert channel.points(run)[-1].metrics["test_accuracy"] > accuracy


FEW_PLAIN_STEPS = {
    "steps": 3,
    "optimizer": "sgd",
    "lr": 0.03,
    "crop_padding": None,
    "flip": None,
    "train_size": 64,
}


@pytest.mark.parametrize("parameters", [each for each, _ in LEARNERS], ids=lambda each: each["model"])
def test_every_model_packed_equals_a_plain_loop(parameters, tmp_path, real_data, fallbacks):
    runs, data = prepared(parameters | FEW_PLAIN_STEPS, tmp_path, real_data, seeds=2)
    train_pack(runs, data, DEVICE, channel := Recorder(), Strategy(2))
    assert not fallbacks()
    [(_, expected)] = plain_loop(runs[1].config, 1, data)
    assert channel.points(runs[1])[-1].metrics["val_loss"] == pytest.approx(expected["val_loss"], rel=1e-4)


@pytest.mark.parametrize("parameters", [each for each, _ in LEARNERS], ids=lambda each: each["model"])
def test_a_taped_evaluation_equals_a_plain_one(parameters, tmp_path, real_data):
    runs, data = prepared(parameters | FEW_PLAIN_STEPS | {"eval_size": 333}, tmp_path, real_data, seeds=2)
    config = runs[0].config
    splits = {name: some_of(each, 333) for name, each in resident_splits(data, config, "cpu").items()}
    members = [Member([run], data.shape.resized(config.get("image_size")), splits["train"]) for run in runs]
    lay_out(members, Batches(splits["train"], config), channels_last=True, inputs_first=True)
    taped = TapedEvaluation(members[0], splits)
    for member in members[::-1]:
        with torch.no_grad():
            member.module(splits["train"].inputs)  # Batch norm's statistics move.
            member.trained[-1].normal_(std=0.1)
        expected = evaluate(member.module, member.task, splits).metrics
        assert_same_metrics(taped(member, lambda: None).metrics, expected)


@pytest.mark.parametrize("parameters", [each for each, _ in LEARNERS[:2]], ids=lambda each: each["model"])
def test_channels_last_equals_a_plain_loop(parameters, tmp_path, real_data):
    [run], data = prepared(parameters | FEW_PLAIN_STEPS, tmp_path, real_data)
    train_pack([run], data, DEVICE, channel := Recorder(), CHANNELS_LAST)
    [(_, expected)] = plain_loop(run.config, 0, data)
    assert channel.points(run)[-1].metrics["val_loss"] == pytest.approx(expected["val_loss"], rel=1e-4)


def test_a_transformer_layer_equals_torchs_and_sees_no_later_token():
    ours = Translator(20, 5, 8, 1, 2, 0)
    layer, theirs = ours.decoder[0], nn.TransformerDecoderLayer(8, 2, 32, 0, batch_first=True)
    for own, attention in ((layer.own, theirs.self_attn), (layer.across, theirs.multihead_attn)):
        attention.in_proj_weight.data = torch.cat([own.query.weight, own.key_value.weight])
        attention.in_proj_bias.data = torch.cat([own.query.bias, own.key_value.bias])
        attention.out_proj = own.out
    theirs.linear1, theirs.linear2 = layer.dense[0], layer.dense[2]
    states, memory = torch.randn(2, 3, 5, 8)
    mask = nn.Transformer.generate_square_subsequent_mask(5)
    torch.testing.assert_close(
        layer(states, ours.future, memory, torch.zeros(1)), theirs(states, memory, mask)
    )
    pairs = torch.randint(1, 19, (1, 2, 5))
    changed = pairs.clone()
    changed[0, 1, 3] += 1
    assert (ours(pairs) != ours(changed)).any(-1).tolist() == [[False, False, False, True, True]]


@pytest.mark.parametrize("side", [4, 5])
def test_the_circular_convolution_equals_torchs(side):
    ours, theirs = CircularConvolution(3, side), nn.Conv2d(3, 3, 3, padding=1, padding_mode="circular")
    theirs.weight.data, theirs.bias = ours.weight.view(3, 3, 3, 3), ours.bias
    images = torch.randn(2, 3, side, side)
    torch.testing.assert_close(ours(BatchLast()(images)), BatchLast()(theirs(images)))


@pytest.mark.parametrize(("kind", "taps"), [("delta_orthogonal", 1), ("orthogonal_kernel", 9)])
def test_an_orthogonal_convolution_scales_every_input_alike(kind, taps):
    layer = Initialiser(kind, 4.0, 0.0).circular(CircularConvolution(6, 4))
    matrix = torch.autograd.functional.jacobian(layer, torch.zeros(6, 16, 1)).view(96, 96)
    torch.testing.assert_close(torch.linalg.svdvals(matrix), torch.full((96,), 2.0))
    assert (layer.weight.view(6, 6, 9).abs().sum((0, 1)) > 1e-4).sum() == taps


def test_ten_thousand_layers_have_finite_gradients_that_do_not_vanish():
    torch.manual_seed(0)
    variance = critical_weight_variance("tanh", 1e-10)
    model = deep_cnn(DataShape((1, 8, 8), 10), 10_000, 16, weight_variance=variance, bias_variance=1e-10)
    nn.functional.cross_entropy(model(torch.randn(4, 1, 8, 8)), torch.arange(4)).backward()
    norms = [layer.weight.grad.norm().item() for layer in model if isinstance(layer, CircularConvolution)]
    assert all(map(math.isfinite, norms))
    assert max(norms) < 30 * min(norms)
