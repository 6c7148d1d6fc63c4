# Listens on the ports in its arguments and carries every connection over its own stdin and stdout, which is the one
# way out of a container that works on every engine and host. With no ports, it only says whether it could listen.
#
# Out: "ready 0 0", then "open ID PORT", "data ID SIZE" and the bytes, "end ID 0", "close ID 0".
# In: "ID SIZE" and the bytes. Size 0 closes the connection.
#
# A shell cannot hold bytes, so each piece rests in a file and a FIFO carries its name.

# Each of these runs `sh handle PORT` on every connection.
if perl -MIO::Socket::INET -e 1 2>/dev/null; then
  listen() {
    perl -MIO::Socket::INET -e '
      $SIG{CHLD} = "IGNORE";
      $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[0]", Listen => 128) or die "$!\n";
      while (1) {
        my $client = $server->accept or next;
        next if fork;
        $SIG{CHLD} = "DEFAULT";
        open STDIN, "<&", $client; open STDOUT, ">&", $client;
        exec "sh", "handle", $ARGV[0];
      }' "$1"
  }
elif python3 -c "import socket" 2>/dev/null; then
  listen() {
    python3 -c 'if 1:
      import socket, subprocess, sys
      server = socket.socket()
      server.bind(("127.0.0.1", int(sys.argv[1])))
      server.listen(128)
      while True:
          with server.accept()[0] as client:
              subprocess.Popen(["sh", "handle", sys.argv[1]], stdin=client, stdout=client)' "$1"
  }
elif busybox nc --help 2>&1 | grep -q -e "-e PROG"; then
  listen() { busybox nc -ll -p "$1" -e sh handle "$1"; }
else
  echo "it has none of perl, python3 and BusyBox's nc" >&2
  exit 1
fi
[ $# = 0 ] && exit

mkdir -p /tmp/evx-relay && cd /tmp/evx-relay && mkfifo calls || exit
cat >handle <<'END'
mkdir -p $$ && rm -f $$/notes && mkfifo $$/notes || exit
exec 2>/dev/null 3<>$$/notes 4>calls 5<&0
trap : PIPE
echo "open $$ $1" >&4
(
  trap 'kill -9 $!; exit' TERM
  while piece=$$/up$((count += 1)); dd bs=262144 count=1 of=$piece <&5 & wait $!; [ -s $piece ]; do
    echo "data $$ $piece" >&4
  done
  echo "end $$ 0" >&4
) &
while read -r piece <&3 && [ -s "$piece" ] && cat "$piece"; do rm "$piece"; done
kill $!
echo "close $$ 0" >&4
END

exec 4<>calls
for port; do
  listen "$port" </dev/null >/dev/null &
  until grep -qs ":$(printf %04X "$port") [0:]* 0A " /proc/net/tcp /proc/net/tcp6; do
    kill -0 $! || exit
    sleep 0.01
  done
done
echo "ready 0 0"

while read -r kind id value <&4; do
  if [ "$kind" = data ]; then
    echo "data $id $(wc -c <"$value")" && cat "$value" && rm "$value"
  else
    echo "$kind $id $value"
  fi
done &

while read -r id size; do
  piece=$id/down$((count += 1))
  [ "$size" = 0 ] || dd bs="$size" count=1 iflag=fullblock of="$piece" 2>/dev/null || exit
  echo "$piece" 1<>"$id/notes"
done
