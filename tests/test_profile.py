import pytest
from hypothesis import given
from hypothesis import strategies as st

from casereel.schema.errors import UsageError
from casereel.schema.profile import Profile, read_profile


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "sinus.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_profile(tmp_path / "sinus.toml")

    return read


def test_default_roles_match_whole_names_in_any_spelling():
    names = ["Grasper", "Left_Hand", "no-instrument", "hand drill", "TROCAR", "bowel grasper"]
    roles = ["assisting", "context", "transition", "instrument", "context", "instrument"]
    assert [rule.role for rule in Profile().rules(names)] == roles


def test_a_profile_sets_roles_thresholds_and_labels(read):
    profile = read(
        '\ufeff[timeline]\r\nthreshold = 0.3\r\nmin_bout_s = 2\r\n[classes.hand]\r\nrole = "Transition"\r\n'
        '[classes."nav suction"]\r\nthreshold = 0.15\r\nlabel = "suction"\r\n'
    )
    assert [tuple(vars(rule).values()) for rule in profile.rules(["hand", "Nav_Suction", "suction"])] == [
        ("hand", "hand", "transition", 0.3),
        ("Nav_Suction", "suction", "instrument", 0.15),
        ("suction", "suction", "instrument", 0.3),
    ]
    assert (profile.name, profile.timeline.durations_s(1 / 30)) == ("sinus", (0.5, 2))
    assert Profile.model_validate_json(profile.model_dump_json()) == profile


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[timeline]\nmax_gap = 1", "unknown key 'timeline.max_gap'. The keys there are max_gap_s"),
        ("[timelime]", "unknown key 'timelime'"),
        ("[classes.hook]\ncolour = 1", "unknown key 'classes.hook.colour'"),
        ("[classes.hook]\nrole = 'tool'", "classes.hook.role is 'tool'"),
        ("[classes]\nhook = 'context'", "classes.hook must be a table"),
        ("[timeline]\nthreshold = 25", "timeline.threshold is 25"),
        ("[timeline]\nthreshold = 0.01", "greater than or equal to 0.05"),
        ("[timeline]\nthreshold = true", "timeline.threshold is True"),
        ("[timeline]\nmax_gap_s = nan", "timeline.max_gap_s is nan"),
        ("[timeline]\nmin_bout_s = -1", "timeline.min_bout_s is -1"),
        ("[timeline]\nthreshold = 0,3", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * (2 << 20), "over 1 MiB"),
        ("[timeline]".encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_profile_is_named_with_its_fault(read, text, cause):
    with pytest.raises(UsageError, match=r"sinus\.toml") as error:
        read(text)
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[classes.hook]\nlabel = 'x'\n[classes.hand]\nlabel = 'x'", "must share a role"),
        ("[classes.hook]\nlabel = 'unlabelled'", "not an instrument's name"),
    ],
)
def test_labels_that_contradict_are_refused(read, text, cause):
    with pytest.raises(UsageError, match=cause):
        read(text).rules(["hook", "hand"])


words = st.sampled_from(["timeline", "classes", "hook", "role", "threshold", "label", "imgsz", "max_gap_s", "x"])
values = st.sampled_from(["1", "0.5", "-1", "'context'", "''", "[]", "{}", "inf", "true", "1979-05-27", "[{a = 1}]"])


@given(st.lists(st.tuples(st.lists(words, min_size=1, max_size=4), values), max_size=3))
def test_any_toml_is_read_or_refused(tmp_path_factory, entries):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text("\n".join(f"{'.'.join(key)} = {value}" for key, value in entries))
    try:
        outcome = read_profile(path).rules(["hook"])[0].name
    except UsageError as error:
        outcome = str(error)
    assert outcome == "hook" or outcome.startswith(f"{path}: ")
