"""Usage: validate.py SCHEMA DEFINITION, with a JSON array of messages on standard input.

Prints an array of those that the definition does not allow.
"""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator

schema = json.loads(Path(sys.argv[1]).read_bytes())
Draft202012Validator.check_schema(schema)
# The whole schema allows a message in either direction, so both must hold.
validator = Draft202012Validator(schema | {"$ref": f"#/$defs/{sys.argv[2]}"})
json.dump([each for each in json.load(sys.stdin) if not validator.is_valid(each)], sys.stdout)
