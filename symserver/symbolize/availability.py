"""Answers `POST /fetch`: fetches the files of builds, or only says who offers them."""

from msgspec.structs import replace

from indexer.base.errors import Error
from indexer.base.tasks import for_each
from indexer.base.text import format_size
from indexer.elf.content_id import is_content_id
from symserver.artifacts.repositories.offered_packages import Offering
from symserver.artifacts.repositories.package_fetcher import size_of
from symserver.artifacts.repositories.repository_files import InstalledPackage
from symserver.artifacts.roles import ROLES, Role, file_in_role
from symserver.artifacts.usage import counting_uses
from symserver.symbolize import questions
from symserver.symbolize.service import Service
from symserver.wire.build_id import parse_build_id
from symserver.wire.inventory.fetching import (
    BuildAvailability,
    FetchRequest,
    FileAvailability,
    FileState,
)

_BUILDS_AT_ONCE = 16


async def fetch_builds(service: Service, request: FetchRequest) -> list[BuildAvailability]:
    wanted = [
        (
            parse_build_id(build.build_id, f"builds[{index}].build_id"),
            InstalledPackage(build.package, build.version, build.architecture)
            if build.package
            else None,
        )
        for index, build in enumerate(request.builds)
    ]
    settle = _locate if request.dry_run else _fetch
    answers: dict[int, BuildAvailability] = {}

    async def answer(index: int) -> None:
        build_id, installed = wanted[index]
        files = []
        for role in ROLES:
            try:
                files.append(await settle(service, build_id, role, installed))
            except Error as error:
                files.append(FileAvailability(FileState.FAILED, reason=str(error)))
        answers[index] = BuildAvailability(build_id, debuginfo=files[0], executable=files[1])

    with counting_uses(not request.dry_run):
        await for_each(range(len(wanted)), answer, _BUILDS_AT_ONCE)
        for build in answers.values() if request.holdings else ():
            build.holdings = await questions.holdings(service, build.build_id)
    return [answers[index] for index in range(len(wanted))]


async def _fetch(
    service: Service, build_id: str, role: Role, installed: InstalledPackage | None
) -> FileAvailability:
    if not file_in_role(await service.finder.find_with(build_id, role, installed), role):
        return FileAvailability(FileState.ABSENT)
    if role == "debuginfo" and (failure := (await service.finder.gather(build_id)).failure):
        raise failure  # its dwz file could not be fetched
    return FileAvailability(FileState.STORED)


async def _locate(
    service: Service, build_id: str, role: Role, installed: InstalledPackage | None
) -> FileAvailability:
    build = await service.finder.find(build_id)
    if file_in_role(build, role):
        return FileAvailability(FileState.STORED)
    if is_content_id(build_id):  # which no repository or upstream is asked for
        return FileAvailability(FileState.ABSENT)
    failure = lead = None
    try:
        lead = await service.finder.repositories.likeliest(build_id, role, build, installed)
    except Error as error:
        failure = error
    if lead and not lead.is_guess:
        return _in_package(FileState.OFFERED, lead.offering)
    if upstream := await service.upstreams.holder_of(build_id, role):
        return FileAvailability(FileState.OFFERED, upstream=upstream)
    if failure is not None:
        raise failure
    if lead:
        guess = _in_package(FileState.ABSENT, lead.offering)
        package = f"{guess.package} {guess.version} ({format_size(size_of(lead.offering))})"
        return replace(guess, reason=f"{package} may have it, though its index does not say")
    return FileAvailability(FileState.ABSENT)


def _in_package(state: FileState, offering: Offering) -> FileAvailability:
    release = offering.package.release
    return FileAvailability(
        state, offering.repository.name, release.name, release.version, size_of(offering)
    )
