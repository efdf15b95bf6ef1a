"""Runs in vLLM's image: each POST is the words of one `vllm bench serve`, and gets its result.

The command takes longer to start than a round lasts, so it is loaded once.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from vllm.benchmarks import serve
from vllm.utils.argparse_utils import FlexibleArgumentParser


class Runner(BaseHTTPRequestHandler):
    def do_POST(self):
        parser = FlexibleArgumentParser()
        serve.add_cli_args(parser)
        words = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        result = json.dumps(serve.main(parser.parse_args(words)), default=str).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(result)


HTTPServer((sys.argv[1], int(sys.argv[2])), Runner).serve_forever()
