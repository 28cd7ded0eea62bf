cmake_minimum_required(VERSION 3.16)
project(magic_moments_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(nav_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/DepthScan.msg
  msg/MapPiece.msg
  srv/LoadMap.srv
  srv/NextBestView.srv
  srv/RenderVariance.srv
  srv/SaveMap.srv
  srv/ScoreViews.srv
  DEPENDENCIES builtin_interfaces geometry_msgs nav_msgs sensor_msgs
)

# rosidl has already claimed this package's name with ament_python_install_package.
ament_get_python_install_dir(python_dir)
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION ${python_dir}/${PROJECT_NAME}
  PATTERN "__pycache__" EXCLUDE
)
install(PROGRAMS
  scripts/active_mapping scripts/mapper scripts/planner scripts/player scripts/rviz
  scripts/simulator scripts/uncertainty
  DESTINATION lib/${PROJECT_NAME}
)
install(PROGRAMS scripts/magic-moments DESTINATION bin)
install(DIRECTORY config launch rviz DESTINATION share/${PROJECT_NAME}
  PATTERN "__pycache__" EXCLUDE
)
install(FILES ${PROJECT_NAME}/nodes/fastdds.xml DESTINATION share/${PROJECT_NAME}/config)

if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  ament_add_pytest_test(pytest test TIMEOUT 7200)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
