"""The process of one point. Its work is elsewhere, since pickle cannot find classes of __main__."""

from emulab.tools.sweep.point import serve

if __name__ == "__main__":
    serve()
