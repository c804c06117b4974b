import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dt_core.errors import InputError
from dt_core.methods.deconvolution.formula import Convolution, parse, variables_of


def names(terms):
    return [
        ":".join(map(str, variables_of(term))) + "~" * sum(isinstance(f, Convolution) for f in term) for term in terms
    ]


def test_every_form():
    formula = parse(
        "log(y) + `y 2` ~ 0 + a*b + C(rate + z(log1p(a))*b, Gamma(alpha=6, beta=2, trainable=[beta], irf_id=g))"
        " + C(b, Exp()):a + (0 + C(b, Gamma(ran=F)) | subject)"
    )
    assert list(map(str, formula.responses)) == ["log(y)", "y 2"]
    assert names(formula.terms) == ["a", "b", "a:b", "rate~", "z(log1p(a))~", "b~", "z(log1p(a)):b~", "b:a~"]
    kernel = formula.convolutions()[0].kernel
    assert (kernel.given, kernel.trainable, kernel.irf_id) == ((("alpha", 6), ("beta", 2)), ("beta",), "g")
    assert names(formula.random["subject"]) == ["b~"] and not formula.random["subject"][0][0].kernel.random_shape


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ C(a, Gama())", 'character 10: there is no family "Gama". Did you mean "Gamma"'),
        ("y ~ C(a)", "character 8: expected a comma and a family"),
        ("y ~ exp(a)", 'no transform "exp"'),
        ("y ~ __import__('os')", "no transform"),
        ("y ~ C(a, Gamma(beta=-1))", "beta must lie between 0 and inf"),
        ("y ~ a - 1", 'add "\\+ 0"'),
        ("y ~ C(y, Exp())", "cannot also be a predictor"),
        ("y ~ a + (b | s)", "b varies by s"),
        ("y ~ C(a, Exp(irf_id=1)) + C(b, Gamma(irf_id=1))", "same family"),
        ("y ~ " + "(" * 5000 + "a", "nest"),
        ("y ~ " + "*".join(f"x{n}" for n in range(40)), "1,000 terms"),
    ],
    ids=range(11),
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@given(
    st.lists(st.sampled_from([*"ab()+*:|,=[]01~`-", "C(", "Exp(", "NN(", "z(", "beta", "ran", "trainable", "2.5", " "]))
)
def test_any_text_is_read_or_refused(pieces):
    with contextlib.suppress(InputError):
        assert parse("y ~ " + "".join(pieces)).terms


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("C((a + b + c)**2, Exp())", "C(a + b + c + a:b + a:c + b:c, Exp())"),
        ("C(z.(a), DiracDelta())", "z(a)"),
        ("C(a, Normal(sigma2=4, trainable=[sigma2]))", "C(a, Normal(sigma=2, trainable=[sigma]))"),
        ("C(a, HRFDoubleGamma5())", "C(a, HRF())"),
    ],
)
def test_the_cdr_package_s_forms(theirs, ours):
    assert parse(f"y ~ {theirs}").terms == parse(f"y ~ {ours}").terms


def test_a_shape_says_what_is_fixed():
    assert (
        str(parse("y ~ C(a, Gamma(alpha=6))").convolutions()[0].kernel) == "Gamma, with alpha fixed at 6, beta fitted"
    )
