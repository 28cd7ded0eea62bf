# realsense2_camera, started with align_depth.enable:=true enable_sync:=true.
# The driver gives no pose: run SLAM or odometry that ends at camera_link.
/**:
  ros__parameters:
    color_topic: /camera/camera/color/image_raw
    depth_topic: /camera/camera/aligned_depth_to_color/image_raw
    # A robot's base, or else the frame that RTAB-Map's example follows.
    body_frame: base_link, camera_link
