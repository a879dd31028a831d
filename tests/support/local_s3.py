"""moto's S3 server on loopback, with injectable outages and a credentials check."""

import logging
import threading
from collections.abc import Callable, Iterable
from typing import Any

import boto3
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

BUCKET = "smoteopt"
OUTAGE = 503, "ServiceUnavailable"
ACCESS_KEY, SECRET_KEY = "AKIALOOPBACKONLY0001", "loopback/only+secret"


class LocalS3:
    """An S3 server that responds with `failure`, a status and a code, if `should_fail(request)`."""

    def __init__(self) -> None:
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._lock = threading.Lock()  # moto's store is not thread-safe
        self._port = 0
        self.should_fail: Callable[[Request], bool] = lambda request: False
        self.failure = OUTAGE
        self.start()
        endpoint, region = f"http://127.0.0.1:{self._port}", "us-east-1"
        self.environment = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_REGION": region,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        }
        session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name=region)
        self.client = session.client("s3", endpoint_url=endpoint)
        self.client.create_bucket(Bucket=BUCKET)

    def _handle_request(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        request = Request(environ)
        if self.should_fail(request):
            status, code = self.failure
        elif ACCESS_KEY not in request.headers.get("Authorization", ""):
            status, code = 403, "InvalidAccessKeyId"
        else:
            with self._lock:
                return self._moto(environ, start_response)
        request.get_data()
        return Response(f"<Error><Code>{code}</Code></Error>", status)(environ, start_response)

    def start(self) -> None:
        """Start serving. After `stop`, the port and the stored objects are unchanged."""
        self._server = make_server("127.0.0.1", self._port, self._handle_request, threaded=True)
        self._port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        """Stop serving and close the port."""
        self._server.shutdown()
        self._server.server_close()
