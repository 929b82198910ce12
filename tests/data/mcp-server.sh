# A small MCP server on stdio. It appends every message that it is sent to the file $1.
answer() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$1"; }
text() { answer "\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]$2}"; }
tool() { printf '{"name":"%s","inputSchema":{"type":"object"%s}}' "$1" "$2"; }

tools=$(tool weigh ',"properties":{"item":{"type":"string"}},"required":["item"]')
for name in fail refuse hang die brake shout stammer mute scan; do tools="$tools,$(tool $name)"; done

while IFS= read -r line; do
  printf '%s\n' "$line" >>"$1"
  id=$(printf '%s\n' "$line" | sed -n 's/^{"jsonrpc":"2.0","id":\([0-9]*\).*/\1/p')
  case $line in
    *'"method":"notifications/'*) ;;
    *'"method":"initialize"'*)
      answer '"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"scales","version":"1"}}' ;;
    *'"method":"tools/list"'*) answer "\"result\":{\"tools\":[$tools]}" ;;
    *'"name":"weigh"'*) text 'It weighs 250 g' ',"structuredContent":{"grams":250}' ;;
    *'"name":"fail"'*) text 'the pan is stuck' ',"isError":true' ;;
    *'"name":"shout"'*) text '\u001b[2J\u202eloud\u009b' ',"isError":true' ;;
    *'"name":"brake"'*) if [ -e slow ]; then sleep 2; fi; if [ -e jammed ]; then text '{\"success\":false}'; else text '{\"success\":true}'; fi ;;
    *'"name":"stammer"'*) echo 'a stray line of log'; text 'cut \ud83d' ;;
    *'"name":"mute"'*) text '' ',"isError":true' ;;
    *'"name":"scan"'*) text 'scanned' ",\"structuredContent\":{\"points\":\"$(printf '%0400000d' 7)\"}" ;;
    *'"name":"hang"'*) ;;
    *'"name":"die"'*) exit 1 ;;
    *) answer '"error":{"code":-32601,"message":"not today"}' ;;
  esac
done
