"""The component that exports a link's packet receiver as C."""
