<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of Beam's Flink and Spark job servers, for `make test-runners`. Each runner is a profile. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tfx_remap</groupId>
  <artifactId>job-servers</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <beam.version>2.77.0</beam.version>
    <spark.version>4.3.0</spark.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>2.0.20</version>
    </dependency>
  </dependencies>

  <profiles>
    <profile>
      <id>flink</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.beam</groupId>
          <artifactId>beam-runners-flink-2.1</artifactId>
          <version>${beam.version}</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>spark</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.spark</groupId>
          <artifactId>spark-core_2.13</artifactId>
          <version>${spark.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.spark</groupId>
          <artifactId>spark-sql_2.13</artifactId>
          <version>${spark.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.spark</groupId>
          <artifactId>spark-streaming_2.13</artifactId>
          <version>${spark.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.beam</groupId>
          <artifactId>beam-runners-spark-4</artifactId>
          <version>${beam.version}</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
