"""The source for MySQL and MariaDB, which follows the row binlog."""
