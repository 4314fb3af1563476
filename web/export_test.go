package web

import (
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/web/route"
)

// Table is the guarded routes.
func (s *Server) Table() []route.Route { return s.routes }

// Served is what the router really has.
func (s *Server) Served() []*echo.Route { return s.echo.Routes() }
