"""What breaks while a command runs. Each returns whether it struck before the command had ended."""

from driving import wait_until


def _runs(command):
    return command.process.poll() is None


def kill_controller(scene, command, draw):
    struck = _runs(command)
    command.kill()
    return struck


def kill_sessions(scene, command, draw):
    scene.host.kill_ssh_sessions()
    return _runs(command)


def cut_link(scene, command, draw):
    """For as long as the host has a job, so that it ends alone."""
    scene.host.cut_link()
    struck = _runs(command)
    wait_until(lambda: not scene.has_job(), what="the host to end its job alone")
    scene.host.restore_link()
    scene.host.kill_ssh_sessions()  # As after a long outage; else TCP would just carry on.
    return struck


def kill_job(scene, command, draw):
    """The next one, if none runs at this moment."""
    while _runs(command):
        if scene.kill_job():
            if draw.random() < 0.5:
                command.kill()  # Else it helps the host.
            return True
    return False


def cut_power(scene, command, draw):
    struck = _runs(command)
    scene.host.power_cut()
    if draw.random() < 0.7:
        command.kill()
    scene.host.boot()
    return struck


OTHER_FAULTS = [kill_controller, kill_sessions, cut_link, kill_job]
