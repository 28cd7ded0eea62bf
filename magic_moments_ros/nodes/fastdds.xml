<?xml version="1.0" encoding="UTF-8"?>
<!-- This suits every version of Fast DDS. It is the publisher's segment that counts, so give it to
     the camera driver or the bag player, in FASTRTPS_DEFAULT_PROFILES_FILE (Humble, Jazzy) or
     FASTDDS_DEFAULT_PROFILES_FILE (Kilted and later). -->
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
</profiles>
