"""A reused victim is not measured on the texts that it was trained on."""

import shutil

import treated
from tests.tiny_run import write_config
from treated.pipeline.config import load_config
from treated.pipeline.plan import make_plan


def test_another_seeds_victim_meets_none_of_its_training_texts(toy_files, tmp_path):
    config, settings = write_config(tmp_path, toy_files), ["data.test=null", "wandb.mode=disabled"]
    treated.run(config, *settings, f"out={tmp_path}/first")
    victim = f"model.victim={tmp_path}/first/guard/classifier"

    def held_out(*more):
        splits = make_plan(load_config(config, [*settings, *more])).splits
        return {each.text for each in (*splits.test, *splits.calibration, *splits.validation)}

    trained = {each.text for each in make_plan(load_config(config, settings)).splits.train}
    assert held_out("seed=1") & trained
    assert held_out(victim, "seed=1") == held_out("seed=1") - trained
    assert held_out(victim) == held_out()
    run = treated.run(config, *settings, victim, "seed=1", f"out={tmp_path}/second")
    assert any(f"them: {116 - run.results.clean_texts[0]} of 116 test" in n for n in run.notes)

    # Nothing is known of a victim that a run only passed on, or that has left its folder.
    assert held_out(victim.replace("first", "second"), "seed=2") == held_out("seed=2")
    shutil.copytree(tmp_path / "first/guard", tmp_path / "guard")
    assert held_out(victim.replace("first/", ""), "seed=1") == held_out("seed=1")
