<?xml version="1.0" encoding="UTF-8"?>
<!-- fastdds.xml, with readers of poses. The nodes load this one on Fast DDS 2.14.1 and later.
     Earlier versions would give those readers another process's port, and no pose would arrive. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
      <useBuiltinTransports>true</useBuiltinTransports>
    </rtps>
  </participant>
  <!-- Poses come by UDP, where the images of a publisher without this file cannot overwrite them. -->
  <data_reader profile_name="/tf">
    <unicastLocatorList>
      <locator><udpv4/></locator>
    </unicastLocatorList>
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </data_reader>
  <data_reader profile_name="/pose">
    <unicastLocatorList>
      <locator><udpv4/></locator>
    </unicastLocatorList>
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </data_reader>
  <data_reader profile_name="/odom">
    <unicastLocatorList>
      <locator><udpv4/></locator>
    </unicastLocatorList>
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </data_reader>
</profiles>
