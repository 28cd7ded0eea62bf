# azure_kinect_ros_driver, started with color_enabled:=true.
# The driver gives no pose: run SLAM or odometry that ends at camera_base.
/**:
  ros__parameters:
    color_topic: /rgb/image_raw
    depth_topic: /depth_to_rgb/image_raw
    # Registered depth keeps the colour lens's rational_polynomial distortion.
    rectification: raw
    # A robot's base, or else the frame that RTAB-Map's example follows.
    body_frame: base_link, camera_base
