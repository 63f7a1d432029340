"""The certificate that both ports present."""

import logging
import ssl
from pathlib import Path
from typing import NoReturn

from chainslo_server.options import CannotStart

_log = logging.getLogger(__name__)


class Tls:
    """Follows two files. Bad ones raise `CannotStart` at first, and later change nothing."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self.certificate = certificate
        self.key = key
        self._pems, self._context = self._read(), self._load()
        self._problem: str | None = None

    def pems(self) -> tuple[bytes, bytes]:
        """Return the key and the certificate in force."""
        return self._pems

    def present(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        """As a context's `sni_callback`, this gives each handshake the certificate in force."""
        connection.context = self._context

    def refresh(self) -> None:
        try:
            if (pems := self._read()) != self._pems:
                self._pems, self._context = pems, self._load()
                _log.info("Loaded %s.", self.certificate)
            self._problem = None
        except CannotStart as error:
            if str(error) != self._problem:
                _log.warning("The previous certificate stays: %s", error)
            self._problem = str(error)

    def _read(self) -> tuple[bytes, bytes]:
        try:
            return self.key.read_bytes(), self.certificate.read_bytes()
        except OSError as error:
            raise CannotStart(f"Cannot read {error.filename}: {error.strerror}.") from None

    def _load(self) -> ssl.SSLContext:
        def no_prompt() -> NoReturn:
            raise CannotStart(f"{self.key} is encrypted. Give a key that needs no passphrase.")

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.certificate, self.key, no_prompt)
        except OSError:
            raise CannotStart(
                f"{self.certificate} and {self.key} are not a PEM certificate and its private key."
            ) from None
        return context


def check_tls(certificate: Path | None, key: Path | None) -> Tls | None:
    if certificate is None and key is None:
        return None
    if certificate is None or key is None:
        raise CannotStart("--tls-cert and --tls-key go together.")
    return Tls(certificate, key)
