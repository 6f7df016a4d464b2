"""Deletes what retention no longer keeps."""

from symserver.cli.config import Settings
from symserver.symbolize.service import Service


async def keep_collected(service: Service, settings: Settings) -> None:
    """The server's schedule. Runs until it is cancelled, or returns if there is none."""
