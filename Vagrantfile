# A virtual machine with emulab ready, and this folder as /vagrant. See docs/install.md.

def setting(name, default = nil)
  value = ENV["EMULAB_#{name}"].to_s
  value.empty? ? default : value
end

def count(name, default)
  value = setting(name, default).to_s
  abort "EMULAB_#{name} must be a whole number, not #{value}" unless value.match?(/\A[1-9]\d*\z/)
  value.to_i
end

cpus = count("CPUS", 2) # one for the data path, and one for all else
memory = count("MEMORY", 4096)
arm = RbConfig::CONFIG["host_cpu"].match?(/arm64|aarch64/)
box_url = setting("BOX_URL")
# Under a stock box's name, a box that Vagrant already has would be used in place of the URL's.
box = setting("BOX", box_url && "emulab")

Vagrant.configure("2") do |config|
  config.vm.box = box || "bento/debian-12"
  config.vm.box_url = box_url if box_url
  config.vm.box_check_update = false
  # A box that is packaged for others must keep the key that every Vagrant knows.
  config.ssh.insert_key = false if setting("PACKAGING")

  config.vm.provider "virtualbox" do |virtualbox|
    virtualbox.cpus = cpus
    virtualbox.memory = memory
    virtualbox.customize ["modifyvm", :id, "--ioapic", "on"] unless arm # or one CPU is seen
  end

  config.vm.provider "libvirt" do |libvirt, override|
    override.vm.box = box || (arm ? "cloud-image/debian-12" : "debian/bookworm64")
    libvirt.cpus = cpus
    libvirt.memory = memory
    libvirt.cpu_mode = "host-passthrough" # NumPy's wheels do not run on QEMU's default CPU
    if arm
      libvirt.machine_type = "virt"
      libvirt.loader = setting("FIRMWARE", "/usr/share/AAVMF/AAVMF_CODE.fd")
      libvirt.nvram = "/var/lib/libvirt/qemu/nvram/emulab_VARS.fd"
      libvirt.features = ["acpi"]
      libvirt.video_type = "virtio"
      libvirt.input type: "mouse", bus: "usb"
      libvirt.usb_controller model: "qemu-xhci"
    end
    # Left to itself Vagrant may pick rsync, which never brings results back.
    libvirt.memorybacking :access, mode: "shared"
    override.vm.synced_folder ".", "/vagrant", type: "virtiofs"
  end

  config.vm.synced_folder ".", "/vagrant"
  config.vm.provision "shell", inline: "bash /vagrant/scripts/provision.sh --system"
end
