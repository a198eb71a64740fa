"""Runs the learning switch as a controller of its own, on OpenFlow's usual port."""

from os_ken import cfg
from os_ken.base.app_manager import AppManager

from emulab.control import ryu_alias

ryu_alias.install()
cfg.CONF(args=[], default_config_files=[])
AppManager.run_apps(["learning", "os_ken.controller.ofp_handler"])
