"""Groups of settings, as the layers below the commands take them. Each field is the setting of its
name, which config.example.toml explains."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Upstream:
    url: str
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # its credentials


@dataclass(frozen=True)
class Federation:
    upstreams: tuple[Upstream, ...] = ()
    upstream_timeout: float = 60
    upstream_miss_time: float = 600
    max_upstream_size: int = 16 << 30
    max_forwards: int = 8


@dataclass(frozen=True)
class WebOptions:
    require_read_token: bool = False
    tls_certificate: str | None = None
    tls_key: str | None = None
    max_upload_size: int = 16 << 30
    idle_timeout: float = 300
    share_port: bool = False
    cors: bool = False
    access_log: Literal["off", "text", "json"] = "off"
    metadata_timeout: float = 5
    home_redirect: str | None = None
    home_html: str | None = None
