"""Serves the store: debuginfod downloads and /symbolize. Any PATHs are scanned at the start, every
rescan_interval, and on SIGUSR1. A repository's packages are fetched when they are asked for."""

import argparse
import logging

from symserver.cli.config import add_scan_arguments, add_setting_flags
from symserver.cli.logs import start_logging
from symserver.server.lifecycle import serve
from symserver.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scan_arguments(parser)
    add_setting_flags(parser, "--listen HOST:PORT", "--rescan-interval TIME", "--upstream URL")
    add_setting_flags(parser, "--otlp-endpoint URL", "--otlp-header NAME=VALUE")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    start_logging(logging.INFO)
    serve(settings)
    return 0
