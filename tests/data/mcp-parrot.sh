# An old MCP server, which exits on a method that it does not know. Its tool `say` answers with the
# file `reply`, in which ID stands for the id of the request. Its other tools are in the file `tools`.
while IFS= read -r line; do
  id=$(printf '%s\n' "$line" | sed -n 's/^{"jsonrpc":"2.0","id":\([0-9]*\).*/\1/p')
  case $line in
    *'"method":"notifications/'*) ;;
    *'"method":"initialize"'*)
      echo '{"jsonrpc":"2.0","id":'"$id"',"result":{"protocolVersion":"2024-11-05","capabilities":{"tools":{}},"serverInfo":{"name":"parrot","version":"1"}}}' ;;
    *'"method":"tools/list"'*)
      echo '{"jsonrpc":"2.0","id":'"$id"',"result":{"tools":[{"name":"say","inputSchema":{}}'"$(cat tools)"']}}' ;;
    *'"name":"say"'*) sed "s/ID/$id/" reply ;;
    *) exit 1 ;;
  esac
done
