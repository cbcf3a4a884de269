"""Laws that hold for any module, written once for Flax's own layers and for users' models.

A law is a plain function of one `Specimen`, which is a `Subject` with one tuple of inputs:

    subject = Subject(name="linear", build=lambda rngs: nnx.Linear(3, 4, rngs=rngs))
    specimen = Specimen(subject, inputs=(x,), seed=0)
    jit_equals_eager(specimen)  # raises if the law does not hold

Give one specimen to several laws and they share its weights, eager results and compilations.
No law changes it. The caller enters `subject.context()`, if there is one.

`catalogue` lists the laws. They use neither Hypothesis nor pytest, so that a stand-alone test can
carry them.
"""
