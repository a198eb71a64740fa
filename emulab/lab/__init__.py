"""A live lab: namespaces, Mininet, Open vSwitch, the controller and the flow cache."""
