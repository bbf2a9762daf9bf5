"""Sound ways to train pass, and each defect is named."""

import copy
import functools
from collections import OrderedDict
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from torch import nn

from benchsys import BenchsysError, training

from perf import training_variants as variants
from support.training import check


def points():
    x = torch.randn(96, 8)
    return torch.utils.data.TensorDataset(x, x[:, :3].argmax(1))


class Branch(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(12, 12)

    def forward(self, x):
        return x + self.inner(x).relu()


def network(middle=nn.Identity):
    layers = {"first": nn.Linear(8, 12), "middle": middle(), "branch": Branch()}
    return nn.Sequential(OrderedDict(layers, last=nn.Linear(12, 3)))


def adamw(params):
    return torch.optim.AdamW(params, 1e-2, weight_decay=0.05)


def results(impls, build=network, seed=0, **options):
    usual = {"data": points, "loss": F.cross_entropy, "optimizer": adamw, "steps": 6}
    job = training(name="job", **usual | options)(build)
    for name, function in impls.items():
        job.impl(name)(function)
    return check(job, *impls, seed=seed)


def result(function, build=network, **options):
    return results({"mine": function}, build, **options)["mine"]


def setting(name, value):
    return lambda run: setattr(run, name, value)


NORMED = functools.partial(network, lambda: nn.BatchNorm1d(12))
DROPPING = functools.partial(network, lambda: nn.Dropout(0.2))
VARIANTS = {
    name: function
    for name, function in variants.variants(lambda model: model.branch.inner).items()
    if not (name.startswith("wrong") and name.endswith("bfloat16"))  # the benchmark has those
}
CAUSES = {
    "no_zero_grad": "is zero_grad() missing",
    "frozen_layer": "branch.inner.weight and 1 more got no gradient",
    "loss_scale": "times the reference's: is the loss scale wrong",
    "learning_rate": "lr is 0.0105 where the reference has 0.01",
    "beta2": "betas",
    "no_weight_decay": "is weight decay missing",
    "no_bias_correction": "bias correction",
    "skipped_step": "step 5: first.weight and",
    "detached_branch": "detached branch",
    "halved_gradient": "the gradient of branch.inner.weight is off",
    "undivided_accumulation": "summed without dividing",
    "evaluation_mode": "the model is in evaluation mode",
    "no_clipping": "is clipping missing",
}


@pytest.fixture(scope="module")
def judged():
    return results(VARIANTS, NORMED, clip=0.25)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gets_its_verdict_and_its_cause(judged, name):
    label, _, fault = name.partition("_")
    assert judged[name].status == {"right": "pass", "wrong": "wrong"}[label], judged[name].message
    assert label == "right" or CAUSES[fault] in judged[name].message


def test_a_wrong_variant_keeps_only_the_error_that_failed_it(judged):
    metrics = judged["wrong_halved_gradient"].metrics
    assert metrics["gradient_error"] > 0.4 and "update_error" not in metrics


def test_single_precision_is_held_to_a_tighter_limit(judged):
    single, half = judged["right_fused"], judged["right_bfloat16"]
    assert single.power["gradients"] < 0.01 < half.power["gradients"]
    assert single.metrics["gradient_error"] < 1e-5 < half.metrics["gradient_error"]
    assert single.blind == ()


OPTIMIZERS = [
    adamw,
    functools.partial(torch.optim.SGD, lr=0.1, momentum=0.9, nesterov=True),
    lambda model: torch.optim.RMSprop(model.last.parameters(), 1e-2),
]


@settings(max_examples=2, phases=[Phase.explicit, Phase.generate])
@example(81, adamw, None)  # a ReLU flips in one step, and in none of its first draws of noise
@given(st.integers(0, 99), st.sampled_from(OPTIMIZERS), st.sampled_from([None, 0.1, 50.0]))
def test_rounding_is_never_wrong_and_a_loss_scale_always_is(seed, optimizer, clip):
    scaled = functools.partial(variants.own_step, scale=0.5)
    impls = {"rounds": variants.bfloat16_weights, "both": variants.both(variants.bfloat16, scaled)}
    found = results(impls, seed=seed, optimizer=optimizer, clip=clip, steps=4)
    assert (found["rounds"].status, found["both"].status) == ("pass", "wrong")


def test_updates_that_rounding_swallows_make_a_blind_pass():
    found = result(
        variants.bfloat16_weights, optimizer=functools.partial(torch.optim.AdamW, lr=1e-5)
    )
    assert (found.status, found.power["updates"]) == ("pass", 1.0)
    assert {"weight", "updates"} <= {sentence.split()[0] for sentence in found.blind}


def reseeding(run):
    return lambda batch: (torch.rand(3), run.step(batch))[1]


def test_dropout_may_draw_other_masks_but_must_be_there():
    impls = {
        "other_masks": reseeding,
        "and_a_scale": variants.both(VARIANTS["wrong_halved_gradient"], reseeding),
        "off": lambda run: setattr(run.model.middle, "p", 0.0),
        "recomputed": lambda run: variants.checkpointed(run.model, preserve_rng_state=False),
    }
    found = results(impls, DROPPING)
    assert [r.status for r in found.values()] == ["pass", "wrong", "wrong", "wrong"]
    assert "with dropout off" in found["other_masks"].caveats[0]
    assert "is dropout off" in found["off"].message


def test_one_dropout_of_several_counts():
    def build():
        return network(lambda: nn.Sequential(*(nn.Dropout(0.1) for _ in range(4))))

    def replaced(layer):
        return lambda run: run.model.middle.__setitem__(1, layer)

    impls = {
        "rate": replaced(nn.Dropout(0.2)),
        "gone": replaced(nn.Identity()),
        "unknown": replaced(nn.Flatten()),
        "moved": lambda run: replaced(nn.Sequential(nn.Dropout(0.1)))(run) or reseeding(run),
    }
    found = results(impls, build, steps=4)
    assert [r.status for r in found.values()] == ["wrong", "wrong", "pass", "pass"]
    assert found["rate"].message == "the dropout middle.1.p is 0.2, and 0.1 in the reference"
    assert "middle.1.p is off" in found["unknown"].blind[0]
    assert found["moved"].blind == ()


def test_gradients_that_autograd_only_returns_are_judged():
    def by_hand(rate):
        def step(run, batch):
            weights, loss = [*run.model.parameters()], run.loss(batch)
            for p, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
                p.data -= rate * gradient
            return loss

        return lambda run: functools.partial(step, run)

    sgd = functools.partial(torch.optim.SGD, lr=0.1)
    found = results({"same": by_hand(0.1), "other": by_hand(0.11)}, optimizer=sgd, steps=4)
    assert (found["same"].status, found["same"].blind) == ("pass", ())
    assert "1.1 times the reference's" in found["other"].message


@pytest.mark.parametrize("sparse", [False, True])
def test_gradients_may_be_sparse_on_one_side_only(sparse):
    def adam(params, sparse=sparse):
        return (torch.optim.SparseAdam if sparse else torch.optim.Adam)([*params], 0.1, eps=1e-12)

    def other(run):
        run.model.sparse, run.optimizer = not sparse, adam(run.model.parameters(), not sparse)

    def bags():  # every batch has every row, so the two optimizers agree
        return [(torch.tensor([i % 4, i // 8]), i % 3) for i in range(32)]

    found = result(
        other, lambda: nn.EmbeddingBag(4, 3, sparse=sparse), data=bags, optimizer=adam, steps=4
    )
    assert found.status == "pass", found.message


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_summed_loss_and_computed_weights_are_followed():
    build = functools.partial(network, lambda: nn.utils.weight_norm(nn.Linear(12, 12)))
    loss = nn.CrossEntropyLoss(reduction="sum")
    found = result(setting("micro_batches", 3), build, loss=loss, steps=4)
    assert found.status == "pass", found.message


def test_randomness_that_has_no_rate_makes_a_blind_pass():
    class Noisy(nn.Module):
        def forward(self, x):
            return x + torch.randn_like(x) / 2

    found = result(reseeding, functools.partial(network, Noisy))
    assert found.status == "pass"
    assert "random numbers that differ" in found.blind[0]


def test_a_batch_norms_statistics_count():
    impls = {
        "momentum": lambda run: setattr(run.model.middle, "momentum", 0.2),
        "twice": lambda run: variants.checkpointed(run.model),
    }
    found = results(impls, NORMED)
    assert [r.status for r in found.values()] == ["wrong", "imprecise"]
    assert "the buffer middle.running_mean" in found["momentum"].message
    assert "checkpointing repeats" in found["twice"].message


@pytest.mark.filterwarnings("ignore:Detected call of")
def test_a_schedule_is_checked_and_outlasts_a_scalers_overflows():
    def always_steps(run):
        variants.float16_scaled(run)

        def step(batch):
            run.optimizer.zero_grad()
            run.backward(loss := run.loss(batch))
            run.scaler.step(run.optimizer)
            run.scaler.update()
            run.scheduler.step()
            return loss

        return step

    cycle = functools.partial(torch.optim.lr_scheduler.OneCycleLR, max_lr=0.02, total_steps=6)
    found = results(
        {"overflows": always_steps, "none": setting("scheduler", None)}, scheduler=cycle
    )
    assert [r.status for r in found.values()] == ["pass", "wrong"]
    assert "lr is" in found["none"].message


def master_weights(run):
    masters = [p.detach().clone() for p in run.model.parameters()]
    variants.bfloat16_weights(run)
    run.optimizer, pairs = adamw(masters), [*zip(run.model.parameters(), masters, strict=True)]

    def step(batch):
        run.model.zero_grad()
        (loss := run.loss(batch)).backward()
        for p, master in pairs:
            master.grad = p.grad.float()
        run.update()
        for p, master in pairs:
            p.data.copy_(master)
        return loss

    return step


def inside_backward(run):
    for p in run.model.parameters():
        own = adamw([p])
        p.register_post_accumulate_grad_hook(lambda _, own=own: own.step() or own.zero_grad())
    return lambda batch: ((loss := run.loss(batch)).backward(), loss)[1]


def new_layer(run):
    run.model.first = copy.deepcopy(run.model.first)


def renamed(run):
    run.model.first = nn.Sequential(copy.deepcopy(run.model.first))


def late_fault(run):
    steps = iter(range(99))

    def step(batch):
        x, labels = batch
        return run.step([x, labels.roll(1) if 3 <= next(steps) < 23 else labels])

    return step


def test_other_shapes_of_a_step_are_followed():
    impls = {f.__name__: f for f in (master_weights, inside_backward, new_layer, renamed)}
    found = results(impls)
    assert [r.status for r in found.values()] == ["pass"] * 4
    assert found["inside_backward"].blind == found["new_layer"].blind == ()
    assert "only the first step's were compared" in found["renamed"].blind[0]


def test_a_fault_between_the_checked_steps_shows_in_the_loss_curve():
    found = result(late_fault, steps=24)
    assert (found.status, "its loss curve leaves" in found.message) == ("wrong", True)


class Tied(nn.Module):
    """As a causal model of transformers is: it shifts its labels, and returns its loss."""

    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(11, 6), nn.Linear(6, 11, bias=False)
        self.head.weight = self.embedding.weight
        self.config, self.can_generate = SimpleNamespace(is_encoder_decoder=False), lambda: True

    def forward(self, input_ids, labels):
        logits = self.head(self.embedding(input_ids).tanh())
        return {"loss": F.cross_entropy(logits[:, :-1].mT, labels[:, 1:]), "logits": logits}


def test_micro_batches_count_tokens_and_weights_stay_tied():
    def rows():
        ids = torch.randint(11, (32, 6))
        padded = ids.masked_fill(torch.arange(6) > torch.randint(1, 6, (32, 1)), -100)
        return [{"input_ids": x, "labels": y} for x, y in zip(ids, padded, strict=True)]

    def untied(run):
        run.model.head.weight = nn.Parameter(run.model.head.weight.detach().clone())

    impls = {"parts": setting("micro_batches", 3), "untied": untied}
    found = results(impls, Tied, data=rows, loss=None, batch_size=8)
    assert [r.status for r in found.values()] == ["pass", "wrong"]
    assert "embedding.weight" in found["untied"].message


@pytest.mark.parametrize(
    ("options", "function", "words"),
    [
        ({"steps": 3}, None, "steps must be a whole number over 3"),
        ({"clip": 0}, None, "clip must be a positive number"),
        ({"optimizer": adamw([torch.ones(1)])}, None, "optimizer must be a function"),
        ({"batch_size": 97}, None, "fewer samples than one batch of 97"),
        ({"loss": lambda y, _: y}, None, r"one number, and is the shape \[32, 3\]"),
        ({"loss": lambda y, _: y.sum() / 0}, None, "in step 1 the loss is"),
        ({"optimizer": torch.optim.LBFGS}, None, "need a closure"),
        ({"scheduler": torch.optim.lr_scheduler.ReduceLROnPlateau}, None, "need a metric"),
        ({"build": lambda: nn.LazyLinear(3)}, None, "call its model once"),
        ({"loss": None}, None, "without loss=, the model gets the labels"),
        ({}, setting("autocast", "bf16"), "autocast must be a dtype"),
        ({}, setting("optimizer", torch.optim.Adam), "is the class Adam"),
        ({}, lambda run: 3, "returns nothing, a model or a step function"),
        ({}, lambda run: lambda batch: None, "must return the loss"),
        ({}, setting("micro_batches", 33), "from 1 to the batch size"),
        ({}, setting("autocats", torch.bfloat16), "no attribute 'autocats'"),
    ],
)
def test_a_mistake_is_named(options, function, words):
    with pytest.raises((BenchsysError, AttributeError, TypeError), match=words):
        result(function, **{"steps": 4} | options)
