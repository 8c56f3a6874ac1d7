"""`groundwatch demo`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option


def command(
    port: Annotated[int | None, Option(min=0, max=65535, help="By default 4318, or any free one.")] = None,
    data: Annotated[Path | None, Option(help="Keep the data in this folder; by default it is thrown away.")] = None,
    fault: Annotated[Literal["generator", "retriever", "traffic"], Option(help="What goes wrong.")] = "generator",
    then_exit: Annotated[
        bool, Option("--exit", help="End after the alert; status 1 if it was early or absent.")
    ] = False,
    send_to: Annotated[str | None, Option(help="Run only the app, against the groundwatch at this URL.")] = None,
) -> None:
    """Watch a small RAG app go wrong, until the drift alert fires."""
    if send_to:
        from groundwatch_service.demo.handbook import Retriever
        from groundwatch_service.demo.story import send_only

        send_only(send_to.rstrip("/"), Retriever(), fault)
    else:
        from groundwatch_service.demo.run import run_demo

        run_demo(port, data, fault, then_exit=then_exit)
