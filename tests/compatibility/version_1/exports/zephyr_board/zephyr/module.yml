name: owc_stored
build:
  cmake: zephyr
  kconfig: zephyr/Kconfig
