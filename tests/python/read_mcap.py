"""Reads an MCAP file through its index with the reference reader, and prints its messages as JSON.

Fails on a wrong checksum, or on a message that does not follow its channel's schema.
"""

import json
import sys

import jsonschema
from mcap.reader import make_reader

with open(sys.argv[1], "rb") as file:
    reader = make_reader(file, validate_crcs=True)
    messages = []
    for schema, channel, message in reader.iter_messages():
        assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
        data, declared = json.loads(message.data), json.loads(schema.data)
        jsonschema.validate(data, declared)
        messages.append(
            {
                "topic": channel.topic,
                "schema": schema.name,
                "fields": list(declared["properties"]),
                "log_time": message.log_time,
                "data": data,
            }
        )
    assert reader.get_summary().statistics.message_count == len(messages)
    json.dump(messages, sys.stdout)
