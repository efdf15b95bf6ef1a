#!/bin/sh
# Stands in for systemctl. It lists the steps of a switch's job in `steps`, and holds the job before the step whose
# number is in `pause` for as long as `paused`, which holds its process ID, exists. Other callers pass through.
cd /var/lib/pausing || exit
job=$(tr '\0' '\n' </proc/$PPID/cmdline | grep '/jobs/switch-.*/job.py$') || exec /usr/bin/systemctl "$@"

step=$1
[ "$step" = --user ] && step=$2
last=$(tail -n 1 steps)
case $step in
reset-failed) step= ;;
show)
    # While it waits for a server, the job keeps asking whether the unit lives. Its log says what it waits for.
    # A slow answer adds `busy` lines, which belong to the step before them.
    step=$(grep -Ev '^(restore: )?busy:' "${job%/*}/log" | sed -En '$s/^(restore: )?(smoke|soak|measure):.*/\2/p')
    [ "$last" = start ] && step=load
    [ "$step" = "$last" ] && step=
    ;;
esac

if [ -n "$step" ]; then
    echo "$step" >>steps
    if [ "$(wc -l <steps)" = "$(cat pause)" ]; then
        echo $PPID >paused
        while [ -e paused ]; do sleep 0.05; done
    fi
fi
exec /usr/bin/systemctl "$@"
