"""When speech is heard and subtitles are shown."""
