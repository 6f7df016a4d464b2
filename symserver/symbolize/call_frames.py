"""A build's unwind information."""

from symserver.symbolize.service import Service


async def call_frame_info(service: Service, build_id: str) -> bytes | None:
    return None
