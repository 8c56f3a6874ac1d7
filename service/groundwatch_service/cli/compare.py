"""`groundwatch compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from groundwatch_service.cli import flags


def command(
    base: Annotated[Path, Argument(help="The JSON scorecard to compare against.")],
    new: Annotated[Path, Argument(help="The JSON scorecard of the change.")],
    tolerance: Annotated[float, Option(min=0, max=1, help="A smaller change never counts, however sure.")] = 0.02,
    out: Annotated[Path | None, Option(help="Save the comparison as Markdown (.md).")] = None,
    as_json: flags.Json = False,
    config: flags.Config = None,
) -> None:
    """Compare two scorecards case by case. Exits 1 on a real regression, and 0 on noise."""
    from groundwatch.offline.comparison import compare
    from groundwatch.offline.reports.files import check_destination, write
    from groundwatch.offline.reports.markdown import comparison_markdown
    from groundwatch.offline.reports.terminal import print_comparison
    from groundwatch.offline.scorecard import read_scorecard
    from groundwatch_service.settings.loading import load_settings

    min_coverage = load_settings(config).offline.min_coverage
    comparison = compare(read_scorecard(base), read_scorecard(new), tolerance=tolerance, min_coverage=min_coverage)
    if out:
        check_destination(out, [".md"])
        write(out, comparison_markdown(comparison))
    try:
        if as_json:
            for line in (*comparison.differences, *comparison.flips, comparison.conclusion):
                print(line.model_dump_json(ensure_ascii=True), flush=True)
        else:
            print_comparison(comparison)
    finally:
        if comparison.conclusion.regression:  # Even if the reader of the output has gone.
            raise Exit(1)
