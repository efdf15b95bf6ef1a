import argparse
import csv
import logging
import os
import runpy
import shutil
import sys
from typing import Any

# vLLM takes several keys only as a flag. Given to its parser from inside, they are in no command line.
parse, make_record = argparse.ArgumentParser.parse_known_args, logging.getLogRecordFactory()


def parse_with_keys(*args: Any, **options: Any) -> Any:
    parsed, rest = parse(*args, **options)
    if hasattr(parsed, "api_key"):
        parsed.api_key = next(csv.reader([os.environ["VLLM_API_KEY"]]))
    return parsed, rest


def record_without_keys(*args: Any, **options: Any) -> logging.LogRecord:
    record = make_record(*args, **options)
    if isinstance(record.args, dict) and "api_key" in record.args:
        record.args = {**record.args, "api_key": "[secret]"}
    return record


if __name__ == "__main__":
    setattr(argparse.ArgumentParser, "parse_known_args", parse_with_keys)  # noqa: B010
    logging.setLogRecordFactory(record_without_keys)
    sys.argv = [shutil.which(sys.argv[1]) or sys.argv[1], *sys.argv[2:]]
    sys.path[0] = os.path.dirname(sys.argv[0])
    runpy.run_path(sys.argv[0], run_name="__main__")
