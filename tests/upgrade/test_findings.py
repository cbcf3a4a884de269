import pytest

NET = """
class Net(nnx.Module):
    def __init__(self, rngs):
        self.first = nnx.Linear(4, 4, rngs=rngs)  # first
        self.norm = nnx.BatchNorm(4, rngs=rngs)
        self.last = nnx.Linear(4, 1, rngs=rngs)
    def __call__(self, x):
        x = self.norm(self.first(x))  # norm
        return self.last(x)
model = Net(nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.adam(0.01), wrt=nnx.Param)
x = np.random.normal(size=(8, 4)).astype("float32")
@nnx.jit
def step(model, optimizer, x):
    loss, grads = nnx.value_and_grad(lambda m: (m(x) ** 2).mean())(model)
    optimizer.update(model, grads)
    return loss
"""
TRAINING = "for _ in range(12):\n    print(float(step(model, optimizer, x)))  # step\n"
SCALED_NORM = "call = nnx.BatchNorm.__call__\nnnx.BatchNorm.__call__ = lambda *a: {} * call(*a)"


def test_the_clock_chance_threads_and_rounding_give_no_finding(upgrade):
    noisy = """
import os, subprocess, sys, tempfile, threading, time
threads = [threading.Thread(target=lambda n=n: model.last(x * n)) for n in range(3)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(model.last(x * (time.time() % 1)), tempfile.gettempdir(), os.getpid())
subprocess.run([sys.executable, "-c", "print(1)"], check=True)
"""
    result = upgrade(NET + TRAINING + noisy, new=SCALED_NORM.format(1 + 2e-7))
    assert (result.status, result.lines) == (0, {})
    assert "Not compared, as they differ" in result.text


def test_a_small_fault_is_seen_through_that_noise_and_placed_once(upgrade):
    program = NET + "model(x)\n" + TRAINING
    assert upgrade(program, new=SCALED_NORM.format(1.01)).lines == {
        "values[nnx.BatchNorm.__call__]": ["norm"]
    }


def test_a_fault_under_jit_is_placed_at_the_compiled_call(upgrade):
    fault = "import optax\nupdate = optax.apply_updates\n"
    fault += "optax.apply_updates = lambda p, u: update(update(p, u), u)"
    assert list(upgrade(NET + TRAINING, new=fault).lines.values()) == [["step"]]


def test_other_seeded_weights_are_one_finding_at_the_first_layer(upgrade):
    fault = "nnx.Linear.__init__.__kwdefaults__['kernel_init'] = nnx.initializers.normal()"
    assert upgrade(NET + TRAINING, new=fault).lines == {"weights": ["first"]}


def test_only_the_sharing_that_matters_is_named(upgrade):
    program = """
target = nnx.merge(*nnx.split(model))  # target
unused = nnx.merge(*nnx.split(model))
nnx.merge(*nnx.split(model)).last(x)
"""
    last = "print(np.asarray(target.last.kernel[...]).sum())\n"
    copying = "inspect.unwrap(nnx.merge).__kwdefaults__['copy'] = True"
    result = upgrade(NET + program + TRAINING + last, old=copying)
    assert (result.status, result.lines) == (1, {"shares[nnx.merge]": ["target"]})


def test_every_missing_name_is_found_though_the_first_one_stops_the_program(upgrade, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    program = """
layer = nnx.Linear(1, 1, rngs=nnx.Rngs(0))
nnx.Tall([layer])  # one
if hasattr(nnx, "Tall"): pass
nnx.Tall([])  # two
"""
    # The recorder looks for names before any fault is planted, so the old side gains one.
    result = upgrade(program, old="nnx.Tall = nnx.List")
    assert result.lines == {"missing[nnx.Tall]": ["one", "two"]}
    assert "::error file=train.py,line=4,title=missing[nnx.Tall]::train.py:4" in result.text


def test_each_failing_test_is_placed(upgrade):
    program = """
def test_one():
    nnx.LayerNorm(1, rngs=nnx.Rngs(0))(jnp.ones(1))  # one
def test_two():
    nnx.LayerNorm(2, rngs=nnx.Rngs(0))(jnp.ones(2))  # two
"""
    fault = "nnx.LayerNorm.__call__ = lambda *_: {}[0]"
    result = upgrade(program, "pytest", "-q", "-pno:cacheprovider", new=fault, file="test_it.py")
    assert result.lines == {"raises[KeyError]": ["one", "two"]}


def test_a_deprecation_is_listed_and_fails_only_if_asked(upgrade):
    fault = "import warnings\n"
    fault += "nnx.Linear.__call__ = lambda s, x: warnings.warn('Old.', DeprecationWarning) or x"
    arguments = {"new": fault, "old": "nnx.Linear.__call__ = lambda s, x: x"}
    program = "nnx.Linear(1, 1, rngs=nnx.Rngs(0))(jnp.ones(1))  # call"
    result = upgrade(program, **arguments)
    assert (result.status, list(result.lines.values())) == (0, [["call"]])
    assert upgrade(program, **arguments, options=["--fail-on", "deprecated"]).status == 1


@pytest.mark.parametrize(
    ("program", "reason"),
    [("print(jnp.ones(1))", "never used NNX"), ("nnx.Rngs(0); 1 / 0", "ZeroDivisionError")],
)
def test_no_baseline_is_an_error(upgrade, program, reason):
    result = upgrade(program)
    assert result.status == 3 and reason in result.text


@pytest.mark.index
def test_one_pass_names_every_line_across_real_releases(upgrade):
    program = """
import pathlib, orbax.checkpoint as ocp
class Net(nnx.Module):
    def __init__(self, rngs):
        self.layers = [nnx.Linear(4, 4, rngs=rngs)]  # list
        self.more, self.sizes = [], [1, 2]  # filled
        self.more.append(nnx.Linear(4, 4, rngs=rngs))
        self.drop = nnx.Dropout(0.5, rngs=rngs)  # dropout
    def __call__(self, x):
        return self.drop(self.more[0](self.layers[0](x)))
model, x = Net(nnx.Rngs(0)), jnp.ones((2, 4))
target = nnx.merge(*nnx.split(model))  # merge
optimizer = nnx.Optimizer(model, optax.sgd(0.1))  # wrt
for _ in range(2):
    optimizer.update(nnx.grad(lambda m: m(x).sum())(model))  # update
print(target.layers[0](x))
with ocp.StandardCheckpointer() as saver:
    saver.save(pathlib.Path("saved").absolute(), nnx.state(model, ...))  # save
"""
    assert upgrade(program, sides=["0.10.7", "0.12.1"]).lines == {
        "merge-shares-variables": ["merge"],
        "layers-fork-rngs": ["dropout"],
        "rng-state-paths": ["save"],
        "plain-containers": ["list", "filled"],
        "optimizer-needs-wrt": ["wrt"],
        "optimizer-update-takes-model": ["update"],
    }


@pytest.mark.index
def test_unseeded_numpy_gives_no_finding_across_releases_of_jax(upgrade):
    program = """
jax.config.update("jax_threefry_partitionable", True)
layer, step = nnx.Linear(2, 2, rngs=nnx.Rngs(0)), nnx.jit(lambda layer, x: layer(x))
print(step(layer, np.random.rand(2)), step(layer, np.random.default_rng().random(2)))
"""
    result = upgrade(program, sides=["0.10.2", "0.12.8"])
    assert (result.status, result.lines) == (0, {}) and "Not compared" not in result.text
