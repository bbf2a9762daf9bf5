"""A project whose kernels take an exact time, so that verdicts do not depend on the machine."""

import textwrap


def library(project, path="mylib.py", wrong=(), prelude="", **milliseconds):
    """Each keyword is a kernel that negates its input, and keeps the core busy for so long."""
    kernels = "".join(
        f"\n\ndef {name}(x):\n    spin({time})\n    return {'x' if name in wrong else '-x'}\n"
        for name, time in milliseconds.items()
    )
    spin = """
        import time


        def spin(milliseconds):
            end = time.process_time() + milliseconds / 1000
            while time.process_time() < end:
                pass
    """
    project.write(path, textwrap.dedent(spin) + prelude + kernels)


def jobs(project, *names, options="", path="jobs/job.py"):
    declared = (
        f'kernel(name="{name}", inputs=[Input(4)], {options})(torch.neg).impl("mine")(mylib.{name})'
        for name in names
    )
    project.job("\n".join(["import mylib", *declared, ""]), path)
