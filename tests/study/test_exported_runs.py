"""Which of a study's stored runs the other commands see."""


def test_a_study_has_only_the_runs_of_its_curves(study, write, cli):
    for seeds, budget in [(3, "20 steps"), (2, "20 steps"), (2, "40 steps")]:
        base = {"transfer.method": "none", "seeds": seeds, "budget": budget}
        assert study(write(base=base)).returncode == 0
        exported = cli("export", "out", "--seed", 2, "--out", f"{seeds}-{budget}.npz")
        assert (exported.returncode == 0) == (seeds == 3)
        assert ("seed 0, 1." in exported.stderr) == (seeds == 2)
    assert " 80 transitions" in cli("inspect", "out").stdout
