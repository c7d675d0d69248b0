# Read by CPack for each kind of package: the prefix that its systemd service is to name.
if(CPACK_GENERATOR STREQUAL "DEB")
  set(ENV{CAIRN_PACKAGE_PREFIX} /usr)
else()
  set(ENV{CAIRN_PACKAGE_PREFIX} /usr/local)
endif()
