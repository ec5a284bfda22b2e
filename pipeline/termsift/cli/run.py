"""`termsift run`."""

from termsift.cli.options import Out, Replications, Seed, StudyArgument, Workers, default_store


def run(
    study: StudyArgument,
    out: Out = None,
    replications: Replications = None,
    seed: Seed = None,
    workers: Workers = None,
) -> None:
    """Run a study, or what is still missing of it, and summarize the results."""
    from termsift.cli.outcome import print_outcome
    from termsift.running.run import run as run_study
    from termsift.study.study import load_study

    loaded = load_study(study, replications, seed)
    out = out or default_store(loaded.heading.name)
    print_outcome(run_study(loaded, out, workers=workers, progress=True), out)
