"""What a server must have before it may listen."""

import logging
from urllib.parse import urlsplit

from chainslo_server.config import Config
from chainslo_server.loopback import is_loopback
from chainslo_server.options import CannotStart, Role, ServerOptions

_log = logging.getLogger(__name__)

_SHORTEST_SOUND_TOKEN = 16
_HOW = "openssl rand -hex 32"


def check_tokens(config: Config, options: ServerOptions) -> None:
    auth = config.auth
    keys = ["ingest_token"] if Role.COLLECTOR in options.roles else []
    if options.roles != {Role.COLLECTOR}:
        keys.append("read_token")
    given = {
        "ingest_token": config.guards_ingest,
        "read_token": auth.read_token or auth.oidc or config.teams,
    }
    missing = " and ".join(f"auth.{key}" for key in keys if not given[key])
    if is_loopback(options.host):
        public = urlsplit(config.public_url or "")
        if missing and public.hostname and not is_loopback(public.hostname):
            url = f"{public.scheme}://{public.netloc.rpartition('@')[2]}"
            _log.warning("Whoever reaches %s needs no token until you set %s.", url, missing)
    elif missing:
        raise CannotStart(
            f"Other machines can reach {options.host or 'this address'}, so the config must set "
            f"{missing}. Make each with: {_HOW}"
        )
    elif any(
        len(token) < _SHORTEST_SOUND_TOKEN
        for token in (*auth.ingest_token, *auth.read_token, *auth.admin_token)
    ):
        _log.warning("A token is short enough to guess. Make one with: %s", _HOW)
