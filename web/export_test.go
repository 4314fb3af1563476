package web

import (
	"github.com/labstack/echo/v4"

	"github.com/tracker/tracker/web/request"
)

// Table is the guarded routes.
func (s *Server) Table() []request.Route { return s.routes }

// Served is what the router really has.
func (s *Server) Served() []*echo.Route { return s.echo.Routes() }
